"""From making a token to the manual's own example."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.browser import clinic_steps as do
from tests.browser.steps import PASSWORD, click, inspect, sign_in
from tests.optimizer.live.lab import Lab

MANUAL = Path(__file__).parents[2] / "docs" / "api.md"


def test_a_token_from_the_page_runs_the_manuals_session(live_server, page, capsys):
    lab = Lab.by_hand(tuning={"learn_from_cohort": False})
    wearer = lab.wearer()
    sign_in(page, live_server, lab.operator.username)
    click(page, lab.study.name)
    click(page, "API")
    click(page, "Make a token")
    do.fill(page, **{"Which app": "Hearing aid", "Your password": PASSWORD})
    page.get_by_label("It may also add").check()
    inspect(page, "token-form")
    click(page, "Make token")
    secret = page.locator("#secret").inner_text()
    inspect(page, "tokens")

    example = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    given = {
        "TOKEN": secret,
        "ADDRESS": f"{live_server.url}/api/v1",
        "PARTICIPANT": wearer.public_id,
    }
    exec(example, given | {"let_them_compare": lambda a, b: "a"})
    assert "frequency" in capsys.readouterr().out
    assert wearer.comparisons.count() == 6

    hosts = set()
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    click(page, "API reference")
    expect(page.get_by_text("/api/v1/sessions/{id}/ask")).to_be_visible()
    assert hosts == {live_server.url.split("/")[2]}
