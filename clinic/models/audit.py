from django.db import models


class AuditEntry(models.Model):
    """A row as it stood after one change, chained to the entry before by a keyed digest."""

    sequence = models.PositiveBigIntegerField(primary_key=True)
    at = models.DateTimeField()
    actor_kind = models.CharField(max_length=20)
    actor_id = models.BigIntegerField(null=True)
    actor_name = models.CharField(max_length=400)
    action = models.CharField(max_length=80)
    reason = models.TextField(blank=True)
    table = models.CharField(max_length=80)
    row = models.BigIntegerField()
    # Text, not a JSON column: the digest covers these exact bytes on every database.
    snapshot = models.TextField()
    study_id = models.BigIntegerField(null=True)
    participant_id = models.BigIntegerField(null=True)
    digest = models.CharField(max_length=64)

    class Meta:
        indexes = [
            models.Index(fields=["table", "row", "sequence"]),
            models.Index(fields=["participant_id", "table", "sequence"]),
            models.Index(fields=["study_id", "table", "sequence"]),
            models.Index(fields=["study_id", "sequence"]),
        ]


class AuditHead(models.Model):
    """The end of the chain. Every action locks this one row, so actions never interleave."""

    sequence = models.PositiveBigIntegerField(default=0)
    digest = models.CharField(max_length=64, blank=True)
