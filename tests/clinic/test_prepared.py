"""A prepared query gives what the ORM gives."""

from datetime import timedelta

import pytest
from django.forms.models import model_to_dict

from clinic import audit
from clinic.models import Participant, Site
from clinic.models.drafts import Draft
from clinic.models.prepared import prepared
from clinic.models.published import writing
from clinic.permissions import SYSTEM
from surveys.models import Exposure
from tests.builders import answer


def uses(participant, since, shown):
    rows = Exposure.objects.filter(participant=participant, day__gte=since)
    rows = rows.filter(program_set__public_id=shown).order_by("-day")
    return rows.select_related("program__setting", "program_set__protocol")


def described(use):
    related = use.program, use.program and use.program.setting, use.program_set.protocol
    return [each and model_to_dict(each) for each in (use, *related)], use.public_id


def test_it_follows_its_arguments_and_fills_in_related_records(
    clinic, clock, django_assert_num_queries
):
    people, quick = [clinic.enrol(), clinic.enrol()], prepared(uses)
    sets = [clinic.program(who) for who in people]
    for used in ("due", None, "due"):
        for who in people:
            answer(who, used=used)
        clock.shift(timedelta(1))

    for who, programs in zip(people, sets, strict=True):
        for back in range(4):
            arguments = who, who.today() - timedelta(back), programs.public_id
            expected = list(map(described, uses(*arguments)))
            with django_assert_num_queries(1):
                found = quick(*arguments)
                assert list(map(described, found)) == expected
                assert [use.participant for use in found] == [who] * back
    assert not quick(shown=sets[1].public_id, since=sets[0].starts_on, participant=people[0])


def test_an_unpublished_import_shows_to_its_writer_alone(clinic):
    sites = prepared(lambda study: Site.objects.filter(study=study))
    save = audit.action(audit.save)
    assert len(sites(clinic.study)) == 1
    token = writing.set(save(SYSTEM, Draft(study=clinic.study)).pk)
    try:
        save(SYSTEM, Site(study=clinic.study, name="Imported", time_zone="UTC"))
        assert len(sites(clinic.study)) == 2
    finally:
        writing.reset(token)
    assert len(sites(clinic.study)) == 1


@pytest.mark.parametrize("who", [None, Participant()])
def test_it_refuses_what_sql_would_never_match(who):
    with pytest.raises(TypeError, match="neither None"):
        prepared(lambda participant: Exposure.objects.filter(participant=participant))(who)
