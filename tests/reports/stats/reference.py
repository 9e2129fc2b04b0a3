"""Synthetic tables, and what R 4.2.2 (lme4, lmerTest, glmmTMB, emmeans) makes of them."""

import json
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).with_name("data")
CASES = {case["id"]: case for case in json.loads((FOLDER / "expected.json").read_text())}


def read(name):
    return pd.read_csv(FOLDER / name)
