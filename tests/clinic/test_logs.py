import io
import logging
import smtplib

import pytest
from django.db import IntegrityError, OperationalError

from clinic.logs import PrivateFormatter
from surveys.actions.links import renew_link
from surveys.models import Link

PRIVATE = "bladder spasms"


@pytest.fixture
def logged():
    """What the product's own handler writes."""
    (handler,) = [h for h in logging.root.handlers if isinstance(h.formatter, PrivateFormatter)]
    written = io.StringIO()
    before = handler.setStream(written)
    yield written.getvalue
    handler.setStream(before)


def test_a_crash_on_a_participants_page_logs_where_but_not_who(clinic, client, logged, monkeypatch):
    link = renew_link(actor=clinic.investigator, participant=clinic.enrol())
    token, client.raise_request_exception = link.token, False

    def crash(_):
        raise ValueError(f"{PRIVATE} {token}")

    assert client.get(f"/p/{token}/{PRIVATE}/?note={PRIVATE}").status_code == 404
    monkeypatch.setattr(Link, "token", property(crash))
    assert client.get(f"/p/{token}/?note={PRIVATE}").status_code == 500

    for useful in ("Not Found: /p/…", "Internal Server Error: /p/… (today)", "in crash", "Value"):
        assert useful in logged()
    for secret in (token[:12], token[-12:], *PRIVATE.split()):
        assert secret not in logged()


@pytest.mark.parametrize(
    "error",
    [
        IntegrityError(f"duplicate key\nDETAIL: Key (text)=({PRIVATE}) already exists."),
        OperationalError(f"deadlock detected\nCONTEXT: {PRIVATE}"),
        KeyError(PRIVATE),
        smtplib.SMTPRecipientsRefused({PRIVATE: (550, b"No such user")}),
        FileNotFoundError(2, "No such file", PRIVATE),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_is_logged_without_the_values_that_it_quotes(logged, error):
    try:
        raise RuntimeError from error
    except RuntimeError:  # in the words of Celery, which repeats the exception
        logging.getLogger("celery.app.trace").exception("Task raised unexpected: %r", error)
    assert type(error).__name__ in logged()
    assert "spasms" not in logged()


def test_an_outage_is_logged_with_its_cause(logged):
    for error in (OperationalError("database or disk is full"), OSError(28, "No space left")):
        logging.getLogger("clinic").error("Stopped", exc_info=error)
    assert "disk is full" in logged()
    assert "No space left" in logged()
