import os
from datetime import UTC, datetime

import pytest
import time_machine
from hypothesis import settings

from clinic import checkpoints
from tests.browser import CHROMIUM

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames and not CHROMIUM:
            item.add_marker(pytest.mark.skip(reason="Chromium is not on PATH"))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("FAIL_ON_SKIP") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def _no_checkpoint_of_an_earlier_test():
    """Each test starts a new audit trail, and the file would outlive the database's flush."""
    checkpoints.file().unlink(missing_ok=True)


@pytest.fixture(scope="module")
def browser():
    """For a module at a time: while Playwright runs, Django takes the thread for an async one."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """A desktop window."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@pytest.fixture
def phone(browser):
    with browser.new_context(viewport={"width": 360, "height": 740}, has_touch=True) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@pytest.fixture
def clock():
    """Starts at noon UTC on Monday 1 March 2027. Move it with `shift` or `move_to`."""
    with time_machine.travel(datetime(2027, 3, 1, 12, tzinfo=UTC)) as traveller:
        yield traveller


@pytest.fixture
def clinic(db, clock):
    from tests.builders import Clinic

    return Clinic.create()


@pytest.fixture
def smtp(settings):
    """A real mail server. `smtp.deliver()` sweeps the outbox and returns what arrived."""
    from tests.mail import mail_server

    with mail_server(settings) as server:
        yield server
