"""What lets a lab's own app use the API."""

import hashlib

from django.db import models
from django.utils import timezone

from clinic.models.accounts import User
from clinic.models.base import Record
from clinic.models.studies import Study


class ApiToken(Record):
    """It acts as its owner, with the roles that they hold at that moment, in one study."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="api_tokens")
    user = models.ForeignKey(User, models.PROTECT, related_name="api_tokens")
    name = models.CharField(max_length=60)
    digest = models.CharField(max_length=64, unique=True)
    writes = models.BooleanField(default=False)
    expires_at = models.DateTimeField()
    revoked = models.BooleanField(default=False)

    belongs_to = ("study",)
    obeys_locks = False
    digested = ("digest",)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"API token “{self.name}”"

    @staticmethod
    def digest_of(secret: str) -> str:
        """A secret has 256 random bits, so a fast hash is enough."""
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

    @property
    def works(self) -> bool:
        return not self.revoked and self.expires_at > timezone.now() and self.user.is_active


class Receipt(models.Model):
    """The reply to a request that changed something, to give again if the request is repeated."""

    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    key = models.CharField(max_length=100)
    request = models.CharField(max_length=64)  # a digest of its path and content
    reply = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_receipt_a_key")]
