"""Simulated recordings of the movement task, for the demo, tests and benchmarks. No Django."""

import io
from dataclasses import dataclass

import numpy as np

from devices.space import Array


@dataclass(frozen=True)
class Simulated:
    times: Array
    signals: Array  # (n, 3), in degrees a second
    repeats: list[tuple[float, float]]

    def csv(self) -> bytes:
        file = io.BytesIO()
        rows, header = np.column_stack([self.times, self.signals]), "time,gyro_x,gyro_y,gyro_z"
        np.savetxt(file, rows, "%.3f", ",", header=header, comments="")
        return file.getvalue()


def simulate(
    rng: np.random.Generator,
    speed: float = 40,
    repeats: int = 5,
    noise: float = 1,
    rate: float = 50,
) -> Simulated:
    """A gyroscope at any angle on a limb that flexes, at about `speed` at most, and extends."""
    lengths, rests = rng.uniform(1.5, 3, repeats), rng.uniform(2.5, 4, repeats + 1)
    starts = np.cumsum(rests[:-1]) + np.cumsum(lengths) - lengths
    times = np.arange(int((rests.sum() + lengths.sum()) * rate)) / rate
    turning = np.zeros_like(times)
    for start, length in zip(starts, lengths, strict=True):
        phase = np.clip((times - start) / length, 0, 1)
        turning += speed * rng.uniform(0.8, 1.2) * np.sin(2 * np.pi * phase)
    axis, bias = rng.standard_normal(3), rng.normal(0, 2, 3)
    signals = np.outer(turning, axis / np.linalg.norm(axis)) + bias
    spans = list(zip(starts.tolist(), (starts + lengths).tolist(), strict=True))
    return Simulated(times, signals + rng.normal(0, noise, signals.shape), spans)
