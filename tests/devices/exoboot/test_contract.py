"""What the controller relies on, from each back end."""

from functools import partial

import pytest

from devices.exoboot import pair
from devices.exoboot.boot import CURRENT_GAINS, OFF, BootError, Command, Mode
from devices.exoboot.faults import Fault
from devices.exoboot.simulator import TRUTH, Mishap, Simulation
from devices.exoboot.stride import SWING_GAINS
from devices.exoboot.wearer import Posture
from tests.devices.exoboot.bench import STRONG, Bench

IDS = {side: truth.device_id for side, truth in TRUTH.items()}
PULL = Command(Mode.CURRENT, 2000, CURRENT_GAINS)


@pytest.fixture(params=["simulator", "7.2.0", "12.0.0"])
def build(request):
    if request.param == "simulator":
        return lambda simulation: [simulation.boots["right"], simulation.boots["left"]]
    return partial(request.getfixturevalue("vendor").build, firmware=request.param)


@pytest.fixture
def world():
    return Simulation()


@pytest.fixture
def boots(build, world):
    return pair.connect(build(world), IDS)


def hold(world, boot, command, ticks=100):
    for _ in range(ticks):
        boot.send(command)
        world.step(Posture.STAND)
    return boot.read()


def modes(world):
    return [boot.drive.read()[0] for boot in world.boots.values()]


def test_sides_follow_device_ids_not_ports(boots, world):
    assert modes(world) == [Mode.OFF, Mode.OFF]
    boots["right"].send(PULL)
    assert modes(world) == [Mode.OFF, Mode.CURRENT]


def test_an_unexpected_boot_is_refused_and_both_are_released(build, world):
    boots = build(world)
    with pytest.raises(BootError, match="Expected boots"):
        pair.connect(boots, IDS | {"left": 77})
    for boot in boots:
        with pytest.raises(BootError):
            boot.send(PULL)


def test_reading_repeats_the_last_packet_until_there_is_a_new_one(boots, world):
    first = boots["left"].read()
    assert boots["left"].read() == first == world.boots["left"].read()
    world.step(Posture.STAND)
    assert boots["left"].read().state_time == first.state_time + 5


def test_each_mode_does_what_it_says(boots, world):
    boot = boots["right"]
    assert hold(world, boot, Command(Mode.POSITION, -900, SWING_GAINS)).mot_ang == -900
    assert hold(world, boot, Command(Mode.VOLTAGE, 900), 10).mot_ang > -300
    assert hold(world, boot, PULL).mot_cur == pytest.approx(2000, abs=50)
    assert hold(world, boot, OFF).mot_cur == pytest.approx(0, abs=50)
    assert hold(world, boot, PULL, 2).mot_cur == pytest.approx(2000, abs=50)  # gains are sent again


@pytest.mark.parametrize(
    "command",
    [
        Command(Mode.CURRENT, 24_001, CURRENT_GAINS),
        Command(Mode.CURRENT, -(2**32) + 5, CURRENT_GAINS),
        Command(Mode.CURRENT, float("nan"), CURRENT_GAINS),
        Command(Mode.CURRENT, 100),
        Command(Mode.VOLTAGE, 1301),
        Command(Mode.POSITION, 2**31, SWING_GAINS),
    ],
)
def test_a_command_out_of_range_never_reaches_the_motor(boots, world, command):
    with pytest.raises(ValueError, match="Refusing"):
        boots["left"].send(command)
    assert modes(world) == [Mode.OFF, Mode.OFF]


def test_closing_stops_the_motor_and_the_boot_can_be_opened_again(boots, world):
    for boot in boots.values():
        boot.send(PULL)
        boot.close()
        boot.close()
    assert modes(world) == [Mode.OFF, Mode.OFF]
    again = pair.connect(list(boots.values()), IDS)
    assert again["left"].read() == world.boots["left"].read()


@pytest.mark.parametrize(("broken", "other"), [("left", "right"), ("right", "left")])
def test_an_error_while_closing_one_boot_still_stops_the_other(boots, world, broken, other):
    for boot in boots.values():
        boot.send(PULL)
    world.boots[broken].suffer(Mishap.UNPLUGGED)
    assert len(pair.disconnect(list(boots.values()))) == 1
    assert world.boots[other].drive.read()[0] is Mode.OFF


def test_the_controller_assists_and_stops(build):
    bench = Bench(build=build, fade_s=0.1).assist()
    felt = bench.run(2.3)
    assert not bench.faults
    for side in felt:
        assert max(felt[side]) == pytest.approx(STRONG.peak_torque, rel=0.15)
    bench.boots["right"].suffer(Mishap.FUSE)
    bench.run(0.02)
    assert bench.faults == {Fault.FUSE_TRIPPED}
    assert bench.motors_off
