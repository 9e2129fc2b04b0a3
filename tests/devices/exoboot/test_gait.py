import math

import numpy as np
import pytest
from scipy import signal

from devices.exoboot.gait import Gait, LowPass


def follow(strides_s, *, step_ms=5, peak=350, rest_s=0.0):
    """One period of a sine for each stride. Returns the strikes' times, and the phase by time."""
    ends = 1000 * np.cumsum([0, *strides_s])
    gait, strikes, phases = Gait(), [], {}
    for time in range(step_ms, int(ends[-1] + 1000 * rest_s), step_ms):
        cycles = np.interp(time, ends, np.arange(len(ends)))
        if gait.update(step_ms, peak * math.sin(math.tau * cycles)):
            strikes.append(time)
        phases[time] = gait.phase
    return strikes, phases


def test_the_filter_is_scipys_butterworth():
    noise = np.random.default_rng(0).normal(size=500)
    expected = signal.lfilter(*signal.butter(2, 3, fs=200), noise)
    assert list(map(LowPass(), noise)) == pytest.approx(expected)


@pytest.mark.parametrize("step_ms", [2, 5, 10, 20])
def test_the_strike_is_50_ms_after_the_filtered_peak_at_any_rate(step_ms):
    _, response = signal.freqz(*signal.butter(2, 3, fs=200), worN=[1], fs=200)
    peak_ms = 250 - 1000 * np.angle(response[0]) / math.tau
    strikes, _ = follow([1] * 4, step_ms=step_ms)
    late = np.array(strikes) - (peak_ms + 50 + 1000 * np.arange(4))
    assert ((late >= 0) & (late <= 10 + step_ms)).all()


def test_a_slow_swing_is_no_strike():
    assert follow([1] * 4, peak=95)[0] == []


def test_the_phase_needs_two_strides_and_uses_their_mean():
    strikes, phases = follow([1, 1.4, 0.9, 1.2])
    assert phases[strikes[2] - 5] is None
    mean_ms = (strikes[2] - strikes[0]) / 2
    assert phases[strikes[2] + 400] == pytest.approx(100 * 400 / mean_ms)


@pytest.mark.parametrize("stride_s", [0.55, 2.1])
def test_strides_too_short_or_too_long_give_no_phase(stride_s):
    strikes, phases = follow([stride_s] * 5)
    assert len(strikes) == 5
    assert set(phases.values()) == {None}


def test_the_phase_waits_at_the_end_of_the_stride_and_is_then_lost():
    strikes, phases = follow([1] * 4, rest_s=3)
    assert phases[strikes[-1] + 2400] == 100
    assert phases[strikes[-1] + 2405] is None
