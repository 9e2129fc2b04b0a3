from django.db import models

from clinic.models.base import Record


class StoredFile(Record):
    """Kept in the database, so that a file commits and is backed up with its record."""

    study = models.ForeignKey("Study", models.PROTECT, related_name="+")
    participant = models.ForeignKey("Participant", models.PROTECT, null=True, related_name="+")
    name = models.CharField(max_length=255)
    content = models.BinaryField()

    belongs_to = ("participant", "study")
    immutable = True
    obeys_locks = False
    digested = ("content",)

    def __str__(self) -> str:
        return self.name
