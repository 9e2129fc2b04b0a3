"""Upload limits, and staff pages whose queries do not grow with the data."""

from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from clinic import web
from clinic.models import StoredFile
from surveys.actions.links import renew_link
from surveys.movement.actions import MOST_A_DAY, enter_task_score
from surveys.movement.files import MAX_BYTES
from surveys.questionnaires.actions import answer_questionnaire
from tests import assessing
from tests.builders import signed_in
from trialtune.pages.movement import MOST_FILES


def file(content, name="imu.csv"):
    return SimpleUploadedFile(name, content)


def test_a_participants_uploads_are_limited_in_size_and_number(clinic):
    participant = clinic.enrol()
    link = renew_link(actor=clinic.investigator, participant=participant)

    def send(content):
        sent = {"day": participant.today(), "file": file(content)}
        return Client().post(reverse("own_recording", args=[link.token]), sent)

    assert "limit of 10 MB" in send(bytes(MAX_BYTES + 1)).text
    assert [send(b"%d" % n).status_code for n in range(MOST_A_DAY)] == [302] * MOST_A_DAY
    assert "The limit is 10 recordings" in send(b"one more").text
    assert StoredFile.objects.count() == MOST_A_DAY


def test_one_file_that_is_too_large_does_not_lose_the_others(clinic):
    participant, client = clinic.enrol(), signed_in(clinic.investigator)
    url, name = web.url("upload_recordings", participant), f"{participant.today()}.csv"
    many = [file(b"x", name) for _ in range(MOST_FILES + 1)]
    assert "from 1 to 62 files" in client.post(url, {"recordings": many}).text
    files = [file(bytes(MAX_BYTES + 1), name), file(b"x", name)]
    page = client.post(url, {"recordings": files}, follow=True).text
    assert "1 of 2 added" in page
    assert "limit of 10 MB" in page
    assert participant.task_results.count() == 1


@pytest.mark.parametrize(
    ("rows", "cause"), [(101, "from 1 to 100 items"), (60_000, "limit of 1 MB")]
)
def test_an_item_table_past_its_limits_changes_no_protocol(clinic, rows, cause):
    table = b"item,text,answers\n" + b"".join(
        b"%d,Text,0=No|1=Yes\n" % n for n in range(1, rows + 1)
    )
    before = clinic.study.protocols.count()
    sent = {"name": "Own", "percent_needed": 80, "version": before, "file": file(table)}
    url = web.url("edit_own_questionnaires", clinic.study)
    assert cause in signed_in(clinic.investigator).post(url, sent).text
    assert clinic.study.protocols.count() == before


def test_queries_do_not_grow_with_scores_or_turns(clinic):
    participant, actor = assessing.tuned(clinic), clinic.investigator
    session = assessing.started(clinic, assessing.proposed(clinic, participant))
    urls = [
        web.url(name, participant) for name in ("participant", "questionnaires", "task_results")
    ]
    urls += [web.url(name, session) for name in ("validation", "validation_turn")]
    client = signed_in(actor)

    def queries_after(numbers):
        for number in numbers:
            day = participant.today() - timedelta(number)
            enter_task_score(actor=actor, participant=participant, day=day, score=1)
            visit = participant.visits.get(number=number)
            answer_questionnaire(actor=actor, visit=visit, name="PHQ-9", answers={1: 1})
            assessing.take_turn(actor, session)
        counts = []
        for url in urls:
            client.get(url)  # fills whatever is cached
            with CaptureQueriesContext(connection) as queries:
                assert client.get(url).status_code == 200
            counts.append(len(queries))
        return counts

    assert queries_after(range(1, 3)) == queries_after(range(3, 8))
