"""The few simulated participants whom the large studies copy, played through the real actions."""

from datetime import timedelta

import numpy as np
import time_machine
from django.db import connection

from benchmarks.speed.copies import Copier
from clinic import audit
from clinic.actions.accounts import claim_installation
from clinic.models import Participant
from clinic.models.studies import local_today
from devices.calendar import days_between
from trialtune.demo import create_staff, live, monthly
from trialtune.demo.studies import create_study, time_zone

# Days since the first visit. The codes are those that the demo gives validations and an event.
VETERANS = {"SIM-01": 400, "SIM-02": 412}
NEWCOMER, NEWCOMER_DAYS = "NEW-01", 40
OPEN_DAYS = 2  # yesterday and today are left to answer


def play() -> None:
    claim_installation(simulated=False)  # or `serve` would refuse it
    zone, rng = time_zone(), np.random.default_rng(1)
    today, stages = local_today(zone), VETERANS | {NEWCOMER: NEWCOMER_DAYS}
    first = today - timedelta(max(stages.values()) + monthly.LEAD_IN)
    players = []
    with audit.locked():
        with time_machine.travel(monthly.noon(first, zone)) as clock:
            staff = create_staff()
            study = create_study(staff, "estand", "Spinal stimulation (simulated)")
            for day in days_between(first, today - timedelta(OPEN_DAYS)):
                clock.move_to(monthly.noon(day, zone))
                for code, age in stages.items():
                    if day == today - timedelta(age + monthly.LEAD_IN):
                        players.append(
                            monthly.new_player(study, staff["clinician"], code, day, rng)
                        )
                for player in players:
                    player.compliance = 0.95
                    player.live(day, diligent=(today - day).days == OPEN_DAYS)
        live.run_study(staff)


def grow(participants: int) -> None:
    """To that many veterans, and to a wearer for every four of them."""
    if connection.vendor == "sqlite":
        connection.cursor().execute("PRAGMA cache_size = -1000000")  # kB
    veterans = list(Participant.objects.filter(code__in=VETERANS))
    wearers = list(Participant.objects.filter(live_sessions__ended_at__isnull=False).distinct())
    for people, wanted in (veterans, participants), (wearers, participants / 4):
        if (times := round(wanted / len(people)) - 1) > 0:
            Copier(people, times).write()
