"""The devices worker's part: it owns the controller's processes, and renews the motors' permit."""

import time
from contextlib import suppress
from itertools import count

from clinic.errors import RefusedError
from clinic.jobs import Run
from clinic.permissions import SYSTEM
from devices.exoboot import faults
from devices.exoboot.client import running
from devices.exoboot.config import RigConfig
from devices.exoboot.status import State, Status
from optimizer.live import boots, conduct, sessions
from optimizer.live.presence import Presence, rig_name
from optimizer.models.live import LiveSession

RENEW_S = 0.2
THOROUGHLY_EVERY = 5  # renewals: consent, locks and limits take many queries
ABANDONED_S = 120  # without a console for this long, the worker is freed


def drive(run: Run, session: LiveSession) -> None:
    config = boots.config_of(session)
    try:
        with boots.speaking_to(session), running(rig_name(session.public_id), config):
            _keep_running(run, session, config)
    finally:
        sessions.halt(SYSTEM, session, "The boots' controller was closed.")


def _keep_running(run: Run, session: LiveSession, config: RigConfig) -> None:
    """Until the controller should close. Refuses if the operator needs telling why."""
    rig, presence, began = boots.rig_of(session), Presence(session.public_id), time.monotonic()
    for turn in count():
        thoroughly = turn % THOROUGHLY_EVERY == 0
        stint, status = conduct.watch(session, thoroughly)
        if status is None or status.state is State.CLOSED:
            break
        if _permitted(session, status, running=stint is not None):
            with suppress(faults.RefusedError):
                rig.renew_permit()
        if thoroughly:
            session = LiveSession.objects.get(pk=session.pk)
            if session.ended_at:
                break
            if cause := _outdated(session, config):
                conduct.pause(actor=SYSTEM, session=session, cause=cause)
                raise RefusedError(cause)
            _store_calibrations(session, status)
            waited = time.monotonic() - began > ABANDONED_S
            if not run.row.exists() or (waited and not presence.within(ABANDONED_S, "console")):
                break
        time.sleep(RENEW_S)


def _permitted(session: LiveSession, status: Status, running: bool) -> bool:
    """Only the calibration's sweep, with the boot off the foot, pulls without the tablet."""
    if status.state is State.WALKING and not running:
        return False
    worn = status.state in (State.WALKING, State.ZEROING)
    return boots.is_polling(session, "console") and (
        not worn or boots.is_polling(session, "tablet")
    )


def _outdated(session: LiveSession, config: RigConfig) -> str:
    """A controller keeps the torque limit that it was started with."""
    try:
        limit_nm = boots.config_of(session).torque_limit_nm
    except RefusedError as error:
        return str(error)
    same = limit_nm == config.torque_limit_nm
    return "" if same else "The wearer's torque limit has changed. Connect the boots again."


def _store_calibrations(session: LiveSession, status: Status) -> None:
    pair = boots.pair_of(session)
    for boot in status.boots.values():
        if boot.calibration and boot.calibration.model_dump(mode="json") not in pair.calibrations:
            boots.store_calibration(actor=SYSTEM, pair=pair, calibration=boot.calibration)
