from typing import ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.hashers import check_password
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.utils.crypto import salted_hmac

from clinic.models.base import Record
from clinic.models.prepared import prepared


class Installation(Record):
    """The one row that says whether this database is the demo. It never changes."""

    simulated = models.BooleanField()

    immutable = True

    @classmethod
    def is_simulated(cls) -> bool:
        return bool(_simulated())


@prepared
def _simulated() -> "models.QuerySet[Installation]":
    return Installation.objects.filter(simulated=True)


class User(AbstractBaseUser, Record):
    """A member of staff. Participants have links, not accounts."""

    username = models.CharField(
        max_length=150, unique=True, validators=[UnicodeUsernameValidator()]
    )
    name = models.CharField("full name", max_length=150)
    email = models.EmailField("e-mail address", blank=True)
    is_active = models.BooleanField("active", default=True)
    # Manages accounts and teams. Seeing a study's data still takes a role in it.
    is_administrator = models.BooleanField("administrator", default=False)
    creates_studies = models.BooleanField(default=False)
    sign_outs = models.PositiveIntegerField("times signed out everywhere", default=0)

    through_token = ""  # while an API token acts for them, its name

    USERNAME_FIELD = "username"
    objects: ClassVar[BaseUserManager["User"]] = BaseUserManager()  # type: ignore[assignment]

    digested = ("password",)
    unaudited = ("last_login",)

    class Meta:
        verbose_name = "account"

    def __str__(self) -> str:
        return self.name

    def check_password(self, raw_password: str | None) -> bool:
        """Django's own would store a stronger hash behind the audit trail's back."""
        return check_password(raw_password, self.password)

    def get_session_auth_hash(self) -> str:
        """When this changes, every session of the account ends."""
        state = f"{self.password} {self.sign_outs}"
        return salted_hmac("clinic.User", state, algorithm="sha256").hexdigest()


class Role(models.TextChoices):
    ADMINISTRATOR = "administrator"
    INVESTIGATOR = "investigator"
    CLINICIAN = "clinician"
    COORDINATOR = "coordinator", "Coordinator (blinded)"
    UNBLINDED_COORDINATOR = "unblinded_coordinator", "Coordinator (sees settings)"
    OPERATOR = "operator", "Exoskeleton operator"
    STATISTICIAN = "statistician"
    MONITOR = "monitor"


class Membership(Record):
    """One role in one study, at one site or, with none, at all of them."""

    user = models.ForeignKey(User, models.PROTECT, related_name="memberships")
    study = models.ForeignKey("Study", models.PROTECT, related_name="memberships")
    site = models.ForeignKey("Site", models.PROTECT, null=True, blank=True)
    role = models.CharField(max_length=30, choices=Role)
    on_call = models.BooleanField("receives safety alerts by e-mail", default=False)
    active = models.BooleanField(default=True)

    belongs_to = ("study",)
    obeys_locks = False

    class Meta:
        verbose_name = "role"

    def __str__(self) -> str:
        return f"{self.user}: {self.get_role_display()}"
