"""What browser tests do again and again."""

import base64
import os
from email.utils import parsedate_to_datetime
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from django_otp.oath import TOTP

PASSWORD = "a long test password"
_phones = {}  # by username: the key that was set up, and the recovery codes left


def sign_in(page, place, username, password=PASSWORD):
    """Also sets up the second factor when it is asked for, and later uses a recovery code."""
    page.goto(f"{place.url}/sign-in/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    response = submit(page, "Sign in")
    if "/sign-in/authenticator/" in page.url:
        _phones[username] = set_up_authenticator(page, response)
    elif "/sign-in/code/" in page.url:
        key, spare = _phones[username]
        page.get_by_label("Code").fill(spare.pop() if spare else code_for(key, response, ahead=1))
        submit(page, "Sign in")


def set_up_authenticator(page, response):
    key = page.locator("#key").inner_text().replace(" ", "")
    page.get_by_label("Code from the app").fill(code_for(key, response))
    submit(page, "Finish")
    spare = page.locator(".codes li").all_inner_texts()
    submit(page, "Continue")
    return key, spare


def code_for(key, response, ahead=0):
    """By the server's clock, which a test may have moved."""
    totp = TOTP(base64.b32decode(key), drift=ahead)
    totp.time = parsedate_to_datetime(response.headers["date"]).timestamp()
    return f"{totp.token():06}"


def submit(page, name):
    """Click, and wait for the page that follows."""
    with page.expect_navigation() as navigation:
        page.get_by_role("main").get_by_text(name, exact=True).last.click()
    return navigation.value


def click(page, name):
    """The link or button with exactly this name."""
    link, button = (page.get_by_role(role, name=name, exact=True) for role in ("link", "button"))
    link.or_(button).first.click()


def download(page, name):
    with page.expect_download() as started:
        click(page, name)
    return Path(started.value.path()).read_bytes()


def inspect(page, name):
    """No accessibility findings, and no sideways scrolling on a phone.

    With SCREENSHOTS set to a folder, the page is also saved there at both widths.
    """
    size = page.viewport_size
    for width in dict.fromkeys((size["width"], 320)):
        page.set_viewport_size({**size, "width": width})
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
    page.set_viewport_size(size)
    results = Axe().run(page)
    assert not results.violations_count, f"{name}: {results.generate_report()}"
