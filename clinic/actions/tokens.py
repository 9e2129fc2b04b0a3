import secrets
from datetime import timedelta

from django.utils import timezone

from clinic import audit
from clinic.errors import RefusedError
from clinic.models import Study, User
from clinic.models.tokens import ApiToken
from clinic.permissions import Actor, May, require

MOST_DAYS = 400  # a participant's thirteen months


@audit.action
def make_token(*, actor: User, study: Study, name: str, writes: bool, days: int) -> str:
    """Returns the secret, which is stored nowhere."""
    require(actor, May.SEE_DATA, study)
    if not 1 <= days <= MOST_DAYS:
        raise RefusedError(f"A token lasts from 1 to {MOST_DAYS} days.")
    secret = f"trialtune_{secrets.token_hex(32)}"
    token = ApiToken(study=study, user=actor, name=name, writes=writes)
    expires_at = timezone.now() + timedelta(days)
    audit.save(actor, token, digest=ApiToken.digest_of(secret), expires_at=expires_at)
    return secret


@audit.action
def revoke_token(*, actor: Actor, token: ApiToken) -> None:
    if actor != token.user:
        require(actor, May.MANAGE_TEAM, token)
    audit.save(actor, token, revoked=True)


def revoke_all(actor: Actor, user: User, reason: str) -> None:
    """For use inside an action: whoever had the account may have made themselves a token."""
    for token in user.api_tokens.filter(revoked=False):
        audit.save(actor, token, reason, revoked=True)


@audit.action
def note_reading(*, actor: User, token: ApiToken, what: str) -> None:
    audit.note(actor, token, what)
