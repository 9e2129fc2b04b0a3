"""Django's settings."""

from trialtune.settings.services import *  # noqa: F403
from trialtune.settings.web import *  # noqa: F403
