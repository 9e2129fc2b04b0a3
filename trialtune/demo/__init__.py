"""The demo's simulated studies, made through the same actions as real ones."""

import secrets

from clinic import audit
from clinic.actions.accounts import create_account, set_password
from clinic.models import Participant, User
from clinic.permissions import SYSTEM
from surveys.actions.links import renew_link
from surveys.daily import SurveyDay

STAFF = ("clinician", "statistician")


def populate() -> None:
    """Once, and in one transaction, so that an interrupted start leaves nothing half made."""
    if User.objects.exists():
        return
    from trialtune.demo import live, monthly

    with audit.locked():
        staff = monthly.run_study()
        live.run_study(staff)


def create_staff() -> dict[str, User]:
    return {
        username: create_account(
            actor=SYSTEM,
            username=username,
            name=f"Demo {username}",
            creates_studies=username == "clinician",
            is_administrator=username == "clinician",
        )
        for username in STAFF
    }


def fresh_logins() -> dict[str, str]:
    passwords = {username: secrets.token_hex(8) for username in STAFF}
    for user in User.objects.filter(username__in=STAFF):
        set_password(actor=SYSTEM, user=user, password=passwords[user.username])
    return passwords


def open_survey_link() -> str:
    """Of someone who has today's comparison still to make or, failing that, has a calendar."""

    def openness(survey: SurveyDay) -> tuple[bool, bool]:
        return not survey.exposure(), bool(survey.against(survey.due))

    active = Participant.objects.filter(state=Participant.State.ACTIVE)
    surveys = [survey for p in active if (survey := SurveyDay.of(p, p.today()))]
    if not surveys:
        return "nobody has a calendar"
    participant = max(surveys, key=openness).calendar.participant
    return renew_link(actor=SYSTEM, participant=participant).url
