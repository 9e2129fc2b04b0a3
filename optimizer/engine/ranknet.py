"""A trained RankNet (Lee et al. 2023): what earlier wearers liked, as a score. Needs no torch."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from devices.space import Array, Frozen, Space
from optimizer.engine.features import features

UNREADABLE = (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


class Provenance(Frozen):
    space: Space  # the parameters that it reads, a subset of the device's, and their scales
    data_hash: str  # SHA-256 of the training data
    accuracy: float | None = Field(ge=0, le=1)  # on held-out pairs; None if all of them were ties
    pairs: int  # the held-out ones included
    synthetic: bool = False  # whether the wearers behind it were made up


@dataclass(frozen=True)
class RankNet:
    """Pass it to `RankCMAES` as the ranker."""

    layers: tuple[tuple[Array, Array], ...]  # weights (outputs, inputs) and biases (outputs,)
    about: Provenance

    def __call__(self, space: Space, settings: Array) -> Array:
        """Scores for (..., d) settings of `space`. A gap between two is the log odds of a win."""
        own = self.about.space
        columns = [space.index(name) for name in own.names]
        for trained, column in zip(own.parameters, columns, strict=True):
            if trained.choices != space.parameters[column].choices:
                raise ValueError(f"{trained.title} had other choices when RankNet was trained.")
        signal = inputs(own, settings[..., columns])
        for weights, biases in self.layers[:-1]:
            signal = np.tanh(signal @ weights.T + biases)
        weights, biases = self.layers[-1]
        return (signal @ weights.T + biases)[..., 0]

    def to_bytes(self) -> bytes:
        """An .npz file of plain arrays: the provenance as JSON, then weights and biases in turn."""
        file = io.BytesIO()
        arrays = [array for layer in self.layers for array in layer]
        np.savez_compressed(file, *arrays, about=self.about.model_dump_json(), allow_pickle=False)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as file:
                about = Provenance.model_validate_json(str(file["about"]))
                arrays = [file[f"arr_{i}"] for i in range(len(file) - 1)]
            net = cls(tuple(zip(arrays[::2], arrays[1::2], strict=True)), about)
            probe = net(about.space, about.space.from_unit(np.ones(len(about.space.names))))
        except UNREADABLE as error:
            raise ValueError("This is not a RankNet file, or it is damaged.") from error
        if not np.isfinite(probe):
            raise ValueError("This RankNet's weights are damaged.")
        return net


def inputs(space: Space, settings: Array) -> Array:
    """Centred on zero, where tanh has its slope."""
    return 2 * features(space, settings) - 1


def subset(space: Space, names: Sequence[str]) -> Space:
    """Just these parameters, without limits."""
    return Space(parameters=tuple(space.parameters[space.index(name)] for name in names))
