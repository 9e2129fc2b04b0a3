"""The tables in docs/controls.md and docs/accounts.md against the code."""

import re
from pathlib import Path

from clinic.models import Role
from clinic.permissions import ABILITIES, TABLE

ROOT = Path(__file__).parent.parent


def rows(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}")[2].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_each_control_and_fault_names_tests_that_exist():
    sources = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    existing = set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE))
    for heading in ("Each control", "Faults"):
        header, *listed = rows("controls.md", heading)
        assert header[-1] == "Tests"
        for *_, behaviour, tests in listed:
            named = set(tests.replace("`", "").split(", "))
            assert named - existing == set(), behaviour


def test_the_table_of_roles_is_the_permission_table():
    assert rows("accounts.md", "Roles") == [
        ["May", *Role.labels],
        *(
            [text.capitalize(), *("Yes" * (may in TABLE[role]) for role in Role)]
            for may, text in ABILITIES.items()
        ),
    ]
