from uuid import uuid4

from clinic.actions.tokens import make_token
from tests.access import ANYONE, EVERY_ROLE, READERS, TOKEN_ONLY, Page
from trialtune.api import urlpatterns


def pages(world):
    """With a token, tests/api/test_access.py walks the same URLs."""
    study = world.study
    make_token(actor=world.investigator, study=study, name="App", writes=True, days=30)
    yield Page("tokens", EVERY_ROLE, (study,))
    yield Page("new_token", READERS, (study,))
    yield Page("revoke_token", EVERY_ROLE, (study.api_tokens.last(),))
    for url in urlpatterns[0].url_patterns:
        public = url.name in ("openapi-json", "openapi-view", "api-root")
        arguments = tuple(uuid4() for _ in url.pattern.converters)
        yield Page(f"api:{url.name}", ANYONE if public else TOKEN_ONLY, arguments)
