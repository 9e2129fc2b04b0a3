"""Every reason for which the motors stop and stay stopped."""

from enum import StrEnum

from devices.exoboot.boot import Side
from devices.exoboot.record import Record


class Fault(StrEnum):
    STOP = "stop"
    PERMIT_EXPIRED = "permit_expired"
    WORKER_LOST = "worker_lost"
    WATCHDOG_LOST = "watchdog_lost"
    CONTROL_HUNG = "control_hung"
    CONTROL_DIED = "control_died"
    EXCEPTION = "exception"
    SIGNAL = "signal"
    STOP_UNCONFIRMED = "stop_unconfirmed"
    CONNECTION = "connection"
    STALE_DATA = "stale_data"
    BAD_PACKETS = "bad_packets"
    FROZEN_ANKLE = "frozen_ankle"
    FROZEN_GYRO = "frozen_gyro"
    FROZEN_MOTOR = "frozen_motor"
    LOW_BATTERY = "low_battery"
    OVERCURRENT = "overcurrent"
    FUSE_TRIPPED = "fuse_tripped"
    CURRENT_MISMATCH = "current_mismatch"
    OVER_TORQUE = "over_torque"
    POSITION_ERROR = "position_error"
    BELT_SLIP = "belt_slip"
    CASE_HOT = "case_hot"
    WINDING_HOT = "winding_hot"


MESSAGES = {
    Fault.STOP: "Stop was pressed.",
    Fault.PERMIT_EXPIRED: "Contact with the worker, the console or the tablet was lost.",
    Fault.WORKER_LOST: "The worker that started the boots has ended.",
    Fault.WATCHDOG_LOST: "The watchdog has ended or hangs.",
    Fault.CONTROL_HUNG: "The control process hung, and the watchdog ended it.",
    Fault.CONTROL_DIED: "The control process ended unexpectedly.",
    Fault.EXCEPTION: "The control process met an error.",
    Fault.SIGNAL: "The system told the controller to end.",
    Fault.STOP_UNCONFIRMED: "A motor may still be running. Use the physical stop now.",
    Fault.CONNECTION: "The connection failed. Check the cable and the battery, then reconnect.",
    Fault.STALE_DATA: "The boot stopped sending data. Reconnect it.",
    Fault.BAD_PACKETS: "The boot sends corrupt data. Check the cable, then reconnect.",
    Fault.FROZEN_ANKLE: "The ankle reading stands still while the leg moves.",
    Fault.FROZEN_GYRO: "The gyro reading stands still.",
    Fault.FROZEN_MOTOR: "The motor reading stands still while the ankle moves.",
    Fault.LOW_BATTERY: "The battery is low. Swap it.",
    Fault.OVERCURRENT: "The motor drew too much current.",
    Fault.FUSE_TRIPPED: "The motor's fuse tripped. Switch the boot off and on, then reconnect.",
    Fault.CURRENT_MISMATCH: "The motor's current is not what was commanded.",
    Fault.OVER_TORQUE: "The measured torque was above this wearer's limit.",
    Fault.POSITION_ERROR: "The motor cannot keep the belt slack. Check for a jam.",
    Fault.BELT_SLIP: "Motor and ankle disagree. Check the belt, then zero the slack again.",
    Fault.CASE_HOT: "The motor's case is too hot. Let it cool.",
    Fault.WINDING_HOT: "The motor's winding is estimated to be too hot. Let it cool.",
}


class Trip(Record):
    """A latched fault."""

    fault: Fault
    side: Side | None = None
    detail: str = ""

    @property
    def message(self) -> str:
        where = f"{self.side.capitalize()} boot: " if self.side else ""
        return where + MESSAGES[self.fault] + (f" ({self.detail})" if self.detail else "")


class RefusedError(Exception):
    """The controller will not do this now. The message is for the operator."""
