"""What the demo's two studies share."""

from datetime import date
from typing import Any

from tzlocal import get_localzone_name

from clinic.actions import accounts, consent, participants, studies
from clinic.models import Participant, Role, Study, User
from clinic.signatures import Signer
from trialtune.presets import presets


def time_zone() -> str:
    return get_localzone_name() or "UTC"


def create_study(staff: dict[str, User], preset: str, name: str, **changes: Any) -> Study:
    """`changes` are to the preset's sections."""
    chosen, clinician = presets()[preset], staff["clinician"]
    study = studies.create_study(
        actor=clinician,
        name=name,
        loop=chosen.loop,
        design=chosen.design | {key: chosen.design[key] | new for key, new in changes.items()},
        site="Simulated clinic",
        time_zone=time_zone(),
    )
    device = {"device": chosen.design["device"]}
    studies.amend_protocol(actor=clinician, study=study, version=1, sections=device, reason="")
    accounts.grant_role(
        actor=clinician, study=study, user=staff["statistician"], role=Role.STATISTICIAN
    )
    return study


def enrol(
    study: Study,
    clinician: User,
    code: str,
    baseline: dict[str, Any],
    first_visit_on: date | None = None,
) -> Participant:
    records = study.protocol.records
    screening = dict.fromkeys(records.inclusion, True) | dict.fromkeys(records.exclusion, False)
    participant = participants.enrol(
        actor=clinician, site=study.sites.get(), code=code, screening=screening
    )
    consent.record_consent(
        by=Signer(clinician),
        participant=participant,
        form=study.consent_versions.get(),
        signed_on=participant.today(),
        first_visit_on=first_visit_on,
    )
    version = participant.version + participant.identity.version
    participants.record_baseline(
        actor=clinician, participant=participant, version=version, values=baseline
    )
    return participant
