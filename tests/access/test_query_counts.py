"""No page asks the database more often as the data grows."""

from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks.speed.copies import Copier
from clinic.actions import accounts, events, oversight, participants, studies, tokens, visits
from clinic.models import Participant, Role, Study
from clinic.permissions import SYSTEM
from clinic.verification import verify
from devices.actions import leads, safety
from devices.space import Range
from reports.models import Report
from surveys.actions.daily import answer_survey, review_held
from surveys.actions.problems import report_problem
from surveys.movement.actions import enter_task_score
from surveys.questionnaires.actions import answer_questionnaire
from tests import assessing
from tests.access import TOKEN_ONLY, known_pages
from tests.builders import EVENT, answer, fresh, signed_in, submission
from tests.clinic.test_audit import write
from tests.exchange.files import check
from tests.optimizer.live.lab import Lab
from trialtune.exchange.actions import request_export


def more_of_the_study(clinic, viewer, n):
    own = {"actor": viewer, "study": clinic.study}
    site = studies.add_site(name=f"Site {n}", time_zone="UTC", **own)
    tokens.make_token(
        actor=clinic.staff(site=site), study=clinic.study, name="App", writes=False, days=300
    )
    studies.add_consent_version(title=f"Form {n}", text="Text", needs_new_consent=False, **own)
    clinic.amend("survey", emergency_phone=str(n))
    request_export(format="csv", **own)
    check(replace(clinic, investigator=viewer), "participants", f"participant\nX{n}")
    report = Report.objects.filter(study=clinic.study).first()
    report.pk, report.public_id = None, uuid4()
    write(report)


def more_of_a_participant(clinic, who, n):
    actor, today = clinic.investigator, who.today()
    own = {"actor": actor, "participant": who}
    clinic.consent(who)
    events.record_event(started_on=today, learned_on=today, **EVENT, **own)
    events.record_deviation(day=today, description="Late", **own)
    safety.add_limit(limit=Range(name="frequency", low=10, high=72), reason="Pain", **own)
    participants.unblind(reason="Asked", **own)
    visit = visits.add_unscheduled_visit(day=today, **own)
    assessing.hold(clinic, visit)
    oversight.raise_query(text="Why?", visit=visit, **own)
    enter_task_score(day=today, score=n, **own)
    report_problem(actor=who, participant=who, text="Pain", page=str(n))
    stale = replace(submission(who), program_set=uuid4())
    held = answer_survey(actor=who, participant=who, submission=stale)
    review_held(actor=actor, held=held, resolution="Phoned")
    answer(who)


def more_of_everything(world, pages, viewer, clock, n):
    clinic, own = world.clinic, {"actor": world.investigator}
    of = {page.name: page.arguments[0] for page in pages if page.arguments}
    with_plan, wearer, validated = of["safety"], of["open_live_session"], of["validations"]
    more_of_the_study(clinic, viewer, n)
    answer(with_plan)
    visit = clinic.program(world.participant).visit
    answer_questionnaire(visit=visit, name="PHQ-9", answers={1: 1}, finish=True, **own)
    clock.shift(timedelta(1))
    for who in (world.participant, with_plan):
        more_of_a_participant(clinic, fresh(who), n)
    contacts = "0" * n + "+-".rjust(3, "0") + "0" * (13 - n)
    leads.add_configuration(participant=with_plan, name=f"Lead {n}", contacts=contacts, **own)
    assessing.take_turn(world.investigator, validated.validations.get())
    lab = Lab(replace(clinic, study=wearer.study, investigator=viewer))
    session = wearer.live_sessions.get()
    lab.answer(lab.ask(session) or lab.start(session))


def query_counts(pages, viewer):
    client, counts = signed_in(viewer), {}
    for page in pages:
        with CaptureQueriesContext(connection) as queries:
            client.get(page.url).getvalue()
        counts[page.name, page.url] = len(queries)
    return counts


def test_no_page_needs_more_queries_for_more_data(world, clock):
    pages = [page for page in known_pages(world) if page.allowed != TOKEN_ONLY]
    viewer, people = world.investigator, list(Participant.objects.all())
    write(viewer, is_administrator=True)
    for study in Study.objects.exclude(memberships__user=viewer):
        accounts.grant_role(actor=SYSTEM, study=study, user=viewer, role=Role.INVESTIGATOR)

    # A list that was empty can need a query more, so the count starts when none is.
    more_of_everything(world, pages, viewer, clock, 1)
    before = query_counts(pages, viewer)
    for n in (2, 3):
        more_of_everything(world, pages, viewer, clock, n)
    Copier(people, 2).write()
    after = query_counts(pages, viewer)

    assert Participant.objects.count() == 3 * len(people)
    assert not {page: (before[page], after[page]) for page in before if after[page] > before[page]}
    assert verify([]).ok
