"""Settings as points between which distance makes sense."""

import numpy as np

from devices.space import Array, Space

# Any two choices are then 0.7 of a number's range apart: related, but far from the same.
CHOICE_HEIGHT = 0.5


def features(space: Space, settings: Array) -> Array:
    """(..., d) to (..., f): a number scaled to 0–1, and a column for each choice."""
    unit = space.to_unit(settings)
    columns = [
        CHOICE_HEIGHT * (np.round(settings[..., [i]]) == np.arange(len(parameter.choices)))
        if parameter.choices
        else unit[..., [i]]
        for i, parameter in enumerate(space.parameters)
    ]
    return np.concatenate(columns, -1)
