"""Starting points for a study. Each is a TOML file here with a protocol's sections."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Preset:
    title: str
    loop: str
    design: dict[str, Any]


@cache
def presets() -> dict[str, Preset]:
    files = {
        p.stem: tomllib.loads(p.read_text("utf-8")) for p in Path(__file__).parent.glob("*.toml")
    }
    return {
        key: Preset(file.pop("title"), file.pop("loop"), file)
        for key, file in sorted(
            files.items(), key=lambda item: (item[0].startswith("own"), item[0])
        )
    }
