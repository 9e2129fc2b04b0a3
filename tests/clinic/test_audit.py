import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.apps import apps
from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clinic import audit
from clinic.errors import RefusedError
from clinic.models import Alert, AuditEntry, Identity, Participant, Pause, StoredFile
from clinic.permissions import SYSTEM
from clinic.verification import verify
from tests.builders import fresh


@audit.action
def write(record, reason="", **changes):
    return audit.save(SYSTEM, record, reason, **changes)


@audit.action
def write_many(records):
    return audit.save_new(SYSTEM, records, "From a file")


def problems():
    return verify(checkpoints=[]).problems


def pauses(participant, count):
    day = participant.today()
    return [
        Pause(participant=participant, first_day=day + timedelta(n), reason="Away")
        for n in range(count)
    ]


def test_nothing_is_written_outside_an_action(clinic):
    participant = clinic.enrol()
    for attempt in (
        lambda: audit.save(SYSTEM, participant, phase=1),
        lambda: audit.save(SYSTEM, pauses(participant, 1)[0]),
        lambda: audit.save_new(SYSTEM, pauses(participant, 2)),
        lambda: audit.note(SYSTEM, participant),
    ):
        with pytest.raises(TypeError, match="inside an @action"):
            attempt()
    assert (fresh(participant).phase, Pause.objects.count()) == (0, 0)


def test_records_are_never_deleted(clinic):
    with pytest.raises(TypeError, match="never deleted"):
        clinic.enrol().delete()


def test_bulk_writes_log_each_record(clinic, monkeypatch):
    monkeypatch.setattr(audit, "BATCH", 3)
    participant = clinic.enrol()
    made = write_many(pauses(participant, 7))
    entries = AuditEntry.objects.filter(table="clinic.pause", reason="From a file")
    assert [entry.row for entry in entries.order_by("pk")] == [pause.pk for pause in made]
    then = audit.as_of(Pause, audit.cutoff(), participant)
    assert [pause.first_day for pause in then.values()] == [pause.first_day for pause in made]
    assert not problems()


def test_bulk_writes_are_checked_like_single_ones(clinic):
    participant = clinic.enrol()
    records = pauses(participant, 3)
    records[2].reason = ""
    with pytest.raises(RefusedError, match="Reason"):
        write_many(records)
    write(participant, locked_at=datetime.now(UTC))
    with pytest.raises(RefusedError, match="is locked"):
        write_many(pauses(participant, 3))
    assert not Pause.objects.exists()


def test_a_rolled_back_part_leaves_no_gap(clinic):
    participant = clinic.enrol()
    note = audit.action(lambda record: audit.note(SYSTEM, record))
    with audit.locked():
        for phase in 1, 2:
            note(participant)
            for _ in range(2):
                with transaction.atomic():
                    write_many(pauses(participant, 2))
                    note(participant)
                    transaction.set_rollback(True)
            write(participant, phase=phase)
        with transaction.atomic():
            note(participant)
            transaction.set_rollback(True)
    assert not problems()


def test_a_stale_copy_cannot_write_over_a_change(clinic):
    participant = clinic.enrol()
    stale = fresh(participant)
    write(participant, phase=1)
    with pytest.raises(RefusedError, match="Someone else"):
        write(stale, phase=2)


def test_text_that_a_database_would_mangle_is_refused(clinic):
    identity = clinic.enrol().identity
    with pytest.raises(RefusedError, match="null character"):
        write(identity, name="a\0b")
    with pytest.raises(RefusedError, match="null character"):
        write(fresh(identity), "a\0b", name="b")


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXT,
    lambda inner: st.tuples(inner, inner) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(JSON, TEXT, st.sampled_from(["UTC", "Asia/Kathmandu"]), st.integers(0, 999_999))
def test_any_value_verifies_as_the_database_returns_it(clinic, value, text, zone, microsecond):
    participant = Participant.objects.first() or clinic.screen()
    write(participant, text, baseline={"value": value, "large": 1e23})
    at = datetime(2027, 3, 1, microsecond=microsecond, tzinfo=ZoneInfo(zone))
    key = str(audit.cutoff())
    write(Alert(participant=participant, key=key, message=12, response=text, raised_at=at))
    write(StoredFile(study=clinic.study, name="file", content=b"\xff" + text.encode()))
    assert not problems()


def test_the_trail_holds_no_password_hash_and_no_file(clinic):
    write(StoredFile(study=clinic.study, name="file", content=b"confidential"))
    everything = " ".join(AuditEntry.objects.values_list("snapshot", flat=True))
    assert clinic.investigator.password not in everything
    assert "confidential" not in everything


def test_a_data_migration_restates_only_its_own_fields(clinic):
    first, second = (clinic.screen(phone=phone).identity for phone in ("0123", ""))
    Identity.objects.filter(pk=first.pk).update(phone="+44 123")
    Identity.objects.filter(pk=second.pk).update(name="From outside")
    before = audit.cutoff()
    audit.restate(apps, "clinic.identity", ["phone"], "Numbers gain a country code")
    (entry,) = AuditEntry.objects.filter(pk__gt=before)
    assert json.loads(entry.snapshot)["phone"] == "+44 123"
    assert (entry.action, entry.participant_id) == ("migrate", first.participant_id)
    assert problems() == [
        f"Record clinic.identity {second.pk} was changed (name) outside trialtune."
    ]
