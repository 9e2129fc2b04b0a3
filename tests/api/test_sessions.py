"""A live session that another device's app runs."""

from datetime import timedelta

import pytest

from devices.space import Range
from tests.api.app import App
from tests.builders import run_jobs
from tests.optimizer.live.lab import Lab


def distance(values):
    return abs(values["frequency"] - 30) / 70 + abs(values["pulse_width"] - 200) / 400


@pytest.fixture
def lab(db, clock):
    return Lab.by_hand(live={"choices": 15})


def test_an_app_tunes_its_device_within_the_approved_limits(lab):
    app, wearer = App(lab.operator, lab.study), lab.wearer(Range(name="frequency", low=20, high=50))
    opened = [app.post(f"/participants/{wearer.public_id}/sessions", key="k") for _ in range(2)]
    assert opened[0] == opened[1]
    session = f"/sessions/{opened[0]['id']}"
    run_jobs()
    assert app.post(f"{session}/ask") == {"pair": None, "why_none": "Not started."}
    assert app.post(f"{session}/start")["state"] == "running"
    while pair := app.post(f"{session}/ask")["pair"]:
        assert app.post(f"{session}/ask")["pair"]["id"] == pair["id"]
        assert all(20 <= pair[side]["frequency"] <= 50 for side in "ab")
        better, worse = sorted("ab", key=lambda side: distance(pair[side]))
        for key in (pair["id"], pair["id"], None):
            app.post(f"/pairs/{pair['id']}/tell", {"answer": better}, key=key)
        app.post(f"/pairs/{pair['id']}/tell", {"answer": worse}, 409)
    ended = app.get(session)
    assert ended["state"] == "ended"
    assert distance(ended["trials"][0]["best"]) < 0.2
    assert wearer.comparisons.filter(source="api").count() == 17


def test_after_a_pause_or_a_break_only_start_brings_the_same_pair_back(lab, clock):
    app = App(lab.operator, lab.study)
    session = f"/sessions/{lab.open().public_id}"
    app.post(f"{session}/start", key="first")
    pair = app.post(f"{session}/ask")["pair"]["id"]
    app.post(f"{session}/pause")
    app.post(f"{session}/start", key="first")  # a retry that arrives late
    assert app.post(f"{session}/ask") == {"pair": None, "why_none": "Paused."}
    app.post(f"{session}/start")
    assert app.post(f"{session}/ask")["pair"]["id"] == pair
    clock.shift(timedelta(minutes=31))
    assert "break" in app.post(f"{session}/ask")["why_none"]
    assert "Give a reason" in app.post(f"{session}/end", status=409)["detail"]
    assert app.post(f"{session}/end", {"reason": "Tired"})["state"] == "ended"


def test_start_tries_again_to_learn_from_earlier_wearers(lab):
    app = App(lab.operator, lab.study)
    session = "/sessions/" + app.post(f"/participants/{lab.wearer().public_id}/sessions")["id"]
    lab.study.jobs.update(state="failed")
    assert app.get(session)["state"] == "stopped"  # so that no app waits for ever
    assert "Try again" in app.post(f"{session}/start", status=409)["detail"]
    assert app.get(session)["state"] == "preparing"
    run_jobs()
    assert app.post(f"{session}/start")["state"] == "running"


def test_the_api_never_runs_the_boots(db, clock):
    lab = Lab.with_boots()
    session, app = lab.open(boots=lab.simulator()), App(lab.operator, lab.study)
    for verb in ("start", "ask", "pause", "end"):
        assert "console" in app.post(f"/sessions/{session.public_id}/{verb}", status=409)["detail"]
    assert not session.stints.exists()
