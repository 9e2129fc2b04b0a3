from surveys.models import movement, questionnaires, reminders
from surveys.models.answers import Comparison, Exposure, HeldSubmission, Source
from surveys.models.links import Link

__all__ = [
    "Comparison",
    "Exposure",
    "HeldSubmission",
    "Link",
    "Source",
    "movement",
    "questionnaires",
    "reminders",
]
