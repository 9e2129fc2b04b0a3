"""The controller and the simulated boots in one process, on the simulation's time."""

import time

from devices.exoboot.backends import Backend
from devices.exoboot.boot import PERIOD_MS, Mode
from devices.exoboot.config import RigConfig, SimulatedBoots
from devices.exoboot.controller import Controller
from devices.exoboot.profile import Profile
from devices.exoboot.status import State

STRONG = Profile(peak_torque=18, peak_time=52, rise_time=25, fall_time=10)
GENTLE = Profile(peak_torque=9, peak_time=42, rise_time=20, fall_time=15)
PAIR = {"A": STRONG, "B": GENTLE}


class Bench:
    def __init__(self, *, limit=20.0, build=None, **options):
        config = RigConfig(boots=SimulatedBoots(**options), torque_limit_nm=limit)
        self.backend = Backend(config)
        self.simulation = self.backend.simulation
        self.boots = self.simulation.boots
        boots = build(self.simulation) if build else self.backend.boots
        self.controller = Controller(self.backend.config, boots, self.clock)
        self.status = self.controller.status
        self.permitted = True
        self.reconnect()

    def clock(self):
        return self.simulation.now_ms / 1000

    def tick(self):
        if self.permitted:
            self.controller.renew_permit(self.clock())
        self.controller.tick(self.backend.advance(self.controller.activity))

    def run(self, seconds):
        """Returns the torques that each ankle felt."""
        felt = {side: [] for side in self.boots}
        for _ in range(round(1000 * seconds / PERIOD_MS)):
            self.tick()
            for side, boot in self.boots.items():
                felt[side].append(boot.ankle_nm)
        return felt

    def run_until(self, condition, within_s=20):
        """Returns how long it took."""
        started = self.clock()
        while not condition():
            assert self.clock() - started < within_s, self.status()
            self.tick()
        return self.clock() - started

    def finish(self):
        self.run_until(lambda: self.controller.activity.state is State.IDLE)

    def wait_for_ports(self):
        while self.status().state is State.CONNECTING:
            time.sleep(0.001)
            self.controller.tick(self.simulation.now_ms)

    def reconnect(self):
        self.controller.reconnect()
        self.wait_for_ports()
        self.run(0.02)

    def arm(self):
        self.controller.arm(True, self.clock())

    def walk(self):
        self.arm()
        self.controller.zero_slack()
        self.finish()
        self.controller.walk(True)
        return self

    def assist(self, label="A"):
        """Walk until the left boot is near the top of a push."""
        self.walk()
        self.controller.offer("first", PAIR)
        self.controller.select("first", label)
        left = self.controller.legs["left"]
        self.run_until(lambda: left.delivered_nm > 0.8 * PAIR[label].peak_torque)
        return self

    @property
    def motors_off(self):
        return all(boot.drive.read()[0] is Mode.OFF for boot in self.boots.values())

    @property
    def faults(self):
        return {fault for fault, _ in self.controller.trips}
