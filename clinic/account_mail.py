"""Mail about staff accounts."""

from django.conf import settings
from django.db.models import Q

from clinic.mail import Letter, queue_mail
from clinic.models import User
from clinic.models.sign_in import SignIn


def queue_link(sign_in: SignIn) -> None:
    key, expires_at = f"password:{sign_in.pk}:{sign_in.version}", sign_in.link_expires_at
    made_at = str(sign_in.link_made_at)
    queue_mail(link_letter, key=key, expires_at=expires_at, user=sign_in.user_id, made_at=made_at)


def link_letter(user: int, made_at: str) -> Letter | None:
    sign_in = SignIn.objects.filter(user=user, link_made_at=made_at).first()
    if not (sign_in and sign_in.has_link):
        return None
    account = sign_in.user
    invited = not account.has_usable_password()
    opening = "You have an account on trialtune" if invited else "Choose a new trialtune password"
    body = (
        f"{opening}. Your username is {account.username}.\n\n"
        f"Choose your password here:\n{sign_in.link}\n\n"
        f"The link works once, until {sign_in.link_expires_at:%-d %B %Y, %H:%M} UTC. "
        "If you did not expect it, tell your administrator.\n"
    )
    return Letter(account.email, opening, body)


def queue_lockout(sign_in: SignIn) -> None:
    """To its owner and the administrators: 21 CFR 11.300(d) has such attempts reported."""
    if not settings.MAIL_CONFIGURED:
        return
    told = User.objects.filter(Q(pk=sign_in.user_id) | Q(is_administrator=True), is_active=True)
    for reader in told.exclude(email=""):
        key = f"lockout:{sign_in.pk}:{sign_in.version}:{reader.pk}"
        queue_mail(lockout_letter, key=key, user=sign_in.user_id, reader=reader.pk)


def lockout_letter(user: int, reader: int) -> Letter:
    body = (
        f"The account {User.objects.get(pk=user).username} at {settings.PUBLIC_URL} was locked "
        "for a while after several wrong passwords or codes.\n\n"
        "If its owner did not type them, they should change their password. "
        "An administrator can unlock it under Accounts.\n"
    )
    return Letter(User.objects.get(pk=reader).email, "A trialtune account was locked", body)
