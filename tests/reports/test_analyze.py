import io
import json
import os
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command
from pypdf import PdfReader

from trialtune.management.commands.analyze import Command

FILE = (
    "participant;date;a_rate;a_mode;b_rate;b_mode;preferred\n"
    "007;03/04/2027;1,5;très;2;burst;b\n"
    "007;05/04/2027;2;burst;3;très;a\n"
)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "answers.csv"
    path.write_text(FILE, encoding="utf-8")
    return path


def analyze(file, out, *options):
    output = io.TextIOWrapper(io.BytesIO(), encoding="ascii")  # the poorest of terminals
    call_command(Command(), str(file), "--out", str(out), *options, stdout=output)
    output.seek(0)
    return output.read()


def test_a_file_gives_a_report_and_a_summary(file, tmp_path):
    out = tmp_path / "new" / "folder"
    printed = analyze(file, out, "--date-order", "dmy", "--title", "Pilot")
    result = json.loads((out / "summary.json").read_text())["participants"]["007"]
    assert (result["comparisons"], result["days_due"], result["cv_accuracy"]) == (2, 3, None)
    assert result["best"] == {"rate": 2, "mode": "burst"}
    assert result["conclusion"] in printed
    assert "Pilot" in PdfReader(out / "report.pdf").pages[0].extract_text()


@pytest.mark.parametrize(
    ("source", "out", "option", "message"),
    [
        ("absent.csv", "out", "--seed=0", "Cannot read .*absent.csv: no such file"),
        (".", "out", "--seed=0", "Cannot read .*is a directory"),
        ("answers.csv", "answers.csv", "--seed=0", "Cannot write to .*a file has that name"),
        ("answers.csv", "out", "--method=magic", "No method is named magic"),
        ("answers.csv", "out", "--seed=-1", "seed cannot be negative"),
    ],
)
def test_what_cannot_be_used_is_explained(file, tmp_path, source, out, option, message):
    with pytest.raises(CommandError, match=message):
        analyze(tmp_path / source, tmp_path / out, "--date-order=dmy", option)
    assert list(tmp_path.iterdir()) == [file]


def test_a_bad_file_ends_the_command_with_a_message_and_leaves_nothing(file, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "trialtune", "analyze", file, "--out", tmp_path / "out"],
        env=os.environ | {"TRIALTUNE_DATA_DIR": str(tmp_path / "data")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert 'answers.csv: Row 2: "03/04/2027"' in done.stderr
    assert "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == [file]
