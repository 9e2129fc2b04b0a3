"""Each test alters its own database the way someone with a SQL prompt could."""

import io
import threading

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from clinic import audit, chain, checkpoints, verification
from clinic.models import AuditEntry, AuditHead, Identity, Participant, Pause, Role, User
from clinic.models.drafts import Draft
from clinic.models.published import writing
from clinic.verification import verify
from tests.builders import Clinic, answer, fresh
from tests.clinic.test_audit import pauses, problems, write


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(verification, "BATCH", 7)


@pytest.fixture
def committed(transactional_db):
    """A study whose actions commit, and so write the checkpoint."""
    checkpoints.file().unlink(missing_ok=True)
    return Clinic.create()


def remove(queryset):
    queryset._raw_delete(queryset.db)


def cut_back_to(link):
    remove(AuditEntry.objects.filter(pk__gt=link.sequence))
    AuditHead.objects.update(sequence=link.sequence, digest=link.digest)


def test_a_study_that_ran_normally_is_intact(clinic, clock):
    participant = clinic.enrol(name="Name")
    clinic.program(participant)
    for _ in range(3):
        answer(participant)
        clock.shift(86_400)
    verdict = verify(checkpoints=[])
    assert verdict.ok, verdict.problems
    assert verdict.entries == AuditEntry.objects.count()
    assert verdict.records == sum(model.objects.count() for model in verification.record_models())


def test_an_edit_to_any_column_of_an_entry_shows(clinic):
    entry = AuditEntry.objects.filter(pk=3)
    original = entry.values().get()
    for name, value in original.items():
        if name == "sequence":
            continue
        other = value.replace(year=2020) if name == "at" else 77
        entry.update(**{name: other})
        assert "Entry 3 was edited" in problems()[0], name
        entry.update(**{name: value})
    assert not problems()


@pytest.mark.parametrize(("gone", "said"), [([1], "Entry 1 was"), ([3, 4], "Entries 3 to 4 were")])
def test_a_removed_entry_shows(clinic, gone, said):
    remove(AuditEntry.objects.filter(pk__in=gone))
    assert problems()[0] == f"{said} removed."


def test_a_record_added_changed_or_removed_from_outside_shows(clinic):
    participant = clinic.enrol()
    gone = [write(pause) for pause in pauses(participant, 9)]
    (added,) = Pause.objects.bulk_create(pauses(participant, 1))
    remove(Pause.objects.exclude(pk=added.pk))
    User.objects.update(password="another")
    assert sorted(problems()) == sorted(
        f"Record clinic.{what} outside trialtune."
        for what in (
            f"user {clinic.investigator.pk} was changed (password)",
            f"pause {added.pk} was added",
            *(f"pause {pause.pk} was removed" for pause in gone),
        )
    )


def test_a_later_honest_edit_does_not_cover_a_change_from_outside(clinic):
    participant = clinic.enrol()
    Participant.objects.update(baseline={"Height": 150})
    (added,) = Pause.objects.bulk_create(pauses(participant, 1))
    write(fresh(participant), phase=1)
    write(added, reason="", last_day=participant.today())
    assert problems() == [
        f"Record clinic.pause {added.pk} was added outside trialtune.",
        f"Record clinic.participant {participant.pk} was changed (baseline) outside trialtune.",
    ]


def test_snapshots_from_an_older_schema_verify(clinic, monkeypatch):
    text = chain.text

    def older(held):
        return text({k: v for k, v in held.items() if k != "phone"} | {"dropped_since": 1})

    with monkeypatch.context() as patch:
        patch.setattr(chain, "text", older)
        clinic.screen()
    assert not problems()
    Identity.objects.update(phone="not its default")
    assert "was changed (phone)" in problems()[0]


def test_only_the_rows_of_a_discarded_import_may_be_gone(clinic):
    participant, draft = clinic.enrol(), write(Draft(study=clinic.study))
    token = writing.set(draft.pk)
    write(pauses(participant, 1)[0])
    writing.reset(token)
    assert not audit.as_of(Pause, audit.cutoff(), participant)
    remove(Pause._base_manager.all())
    assert "was removed" in problems()[0]
    write(draft, discarded=True)
    assert not problems()


def test_another_key_verifies_nothing(clinic, settings):
    assert verification.key_fits()
    settings.AUDIT_KEY = "another"
    assert not verification.key_fits()
    assert "audit.key is wrong" in problems()[0]


def test_a_cut_end_shows_even_after_the_trail_has_grown_past_it(committed):
    before = chain.end()
    membership = committed.study.memberships.get()
    write(membership, on_call=False)
    assert verify().ok
    cut_back_to(before)
    committed.study.memberships.update(on_call=True, version=1)
    assert not problems(), "the database alone cannot show this"
    assert "cut off" in verify().problems[0]
    committed.staff(Role.MONITOR)
    assert ["cut off" in problem for problem in verify().problems] == [True]
    assert checkpoints.read()[-1] == str(chain.end())


def test_entries_cut_off_under_the_head_leave_a_gap(clinic):
    last = chain.end().sequence
    remove(AuditEntry.objects.filter(pk=last))
    assert f"should end with entry {last}" in problems()[0]
    clinic.staff()
    assert problems()[0] == f"Entry {last} was removed."


def test_the_checkpoint_never_goes_back(committed):
    first, second = (chain.Link(e.pk, e.digest) for e in AuditEntry.objects.order_by("pk")[:2])
    checkpoints.advance(first, second)  # a commit whose thread was slow to get here
    assert checkpoints.read() == [str(chain.end())]


@pytest.mark.parametrize("content", [b"", b"\xff\x00 12", b"9" * 40 + b":" + b"a" * 64])
def test_a_missing_or_spoilt_checkpoint_fails(committed, content):
    checkpoints.file().write_bytes(content)
    assert "checkpoint" in verify().problems[0]


def test_it_raises_no_false_alarm_while_others_write(committed):
    participant, done = committed.enrol(), threading.Event()

    def keep_writing():
        while not done.wait(0.002):
            write(participant, phase=1 - participant.phase)
        connection.close()

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        verdicts = [verify() for _ in range(4)]
    finally:
        done.set()
        writer.join()
    assert [verdict.problems for verdict in verdicts] == [[]] * 4
    assert verdicts[-1].entries > verdicts[0].entries


def test_the_command_exits_non_zero_and_names_the_record(committed):
    out = io.StringIO()
    call_command("verify_audit", stdout=out)
    assert out.getvalue().startswith("Intact")
    call_command("verify_audit", "--checkpoint", out.getvalue().split()[-1], stdout=out)
    with pytest.raises(CommandError, match="Not intact"):
        call_command("verify_audit", "--checkpoint", "2:" + "0" * 64, stdout=out)
    User.objects.update(is_administrator=True)
    with pytest.raises(CommandError, match="Not intact") as failure:
        call_command("verify_audit", stdout=out)
    assert failure.value.returncode == 1
    assert "was changed (is_administrator)" in out.getvalue()
