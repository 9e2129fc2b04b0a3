"""Whatever a month brings, every pair that trains is one that the participant was asked."""

import random
import re
from datetime import timedelta

import pytest

from clinic import audit
from clinic.actions import participants
from devices.calendar import current_set
from surveys.history import History
from tests.builders import Clinic, fresh
from tests.surveys.phone import started, visit

ASKED = re.compile(r"Was program (\d+) better than program (\d+), which you used on \w+ (\d+ \w+)")
SHOWN = re.compile(r"(\d+ [A-Z]\w+) (?:Today|Yesterday): program")
ZONES = ["Pacific/Honolulu", "UTC", "Asia/Kathmandu", "Pacific/Auckland"]


class Diarist:
    """Reads only the pages' words, and remembers what they said of each day."""

    def __init__(self, who, url, rng):
        self.who, self.url, self.rng = who, url, rng
        self.tabs, self.used, self.said = [], {}, {}

    def open_tab(self):
        page = visit(self.url)
        for choice in ("Yesterday: |Fill in yesterday", "Today: ", "Change"):
            if page.offers(choice) and self.rng.random() < (0.9 if choice == "Change" else 0.4):
                page = page.tap(choice)
        if page.offers("I used none"):
            # The numbers on a page mean what the device held when it was opened.
            sets = self.who.program_sets.order_by("pk")
            held = list(sets)[-2] if "before your visit" in page.text else current_set(self.who)
            if self.rng.random() < 0.4:
                other = self.rng.choice(held.programs.order_by("setting"))
                page = page.tap(f"program {other.number}$")
            self.tabs.append((page, held))

    def answer(self):
        if not self.tabs:
            return
        page, held = self.tabs.pop(self.rng.randrange(len(self.tabs)))
        day, asked = (held.pk, SHOWN.search(page.text)[1]), ASKED.search(page.text)
        choices = ["Yes, ", "No, "] * 3 if asked else [r"I used program \d"] * 6
        button = self.rng.choice([*choices, "I used none"])
        if "kept for the study team" in page.tap(button).text:
            return
        number = re.search(r"\d+", page.offers(button)[0]["text"])
        number = asked[1] if asked and number else number and number[0]
        self.used[day] = number and held.programs.get(number=number).setting_id
        if asked and number:
            earlier = held.pk, asked[3]
            assert self.used[earlier] == held.programs.get(number=asked[2]).setting_id
            self.said[day, earlier] = "a" if button == "Yes, " else "b"

    def pairs(self):
        return {
            (a, b): (self.used[a], self.used[b], answer)
            for (a, b), answer in self.said.items()
            if self.used[a] and self.used[b] and self.used[a] != self.used[b]
        }


@pytest.mark.parametrize(("seed", "days_per_setting"), [(1, 1), (3, 2)])
def test_every_trained_pair_is_one_that_was_shown_and_answered(db, clock, seed, days_per_setting):
    clinic, rng = Clinic.create(device={"days_per_setting": days_per_setting}), random.Random(seed)
    who, url = started(clinic)
    diarist, staff = Diarist(who, url, rng), {"actor": clinic.investigator, "participant": who}
    for step in range(1, 71):
        diarist.open_tab()
        if rng.random() < 0.3:
            clock.shift(timedelta(hours=rng.choice([7, 13, 30])))
        for _ in range(rng.choice([0, 1, 1, 2])):
            diarist.answer()
        clock.shift(timedelta(hours=rng.choice([1, 5, 13, 24])))
        if step % 25 == 0:
            clinic.program(who)
        elif step % 30 == 0:
            participants.pause(first_day=who.today(), reason="In hospital", **staff)
            participants.resume(first_day=who.today() + timedelta(2), **staff)
        elif step % 18 == 0:
            visit(url + "reminders/").tap("Save", time_zone=rng.choice(ZONES))
            who.refresh_from_db()

    def named(use):
        return use.program_set_id, f"{use.day:%-d %B}"

    trained = {
        (named(pair.a), named(pair.b)): (
            pair.a.setting_id,
            pair.b.setting_id,
            pair.comparison.answer,
        )
        for pair in History(fresh(who), audit.cutoff()).pairs()
    }
    assert trained == diarist.pairs()
    assert len(trained) >= 4
    assert who.held_submissions.exists()
