"""Build both reports on simulated studies, and run the R script in each one's download."""

import io
import re
import subprocess
import zipfile
from pathlib import Path

from benchmarks import simulated_reports as simulate
from reports import live, monthly
from reports.writing import download
from reports.writing.writer import Heading, Writer


def agrees_with_r(archive: bytes, folder: Path) -> bool:
    with zipfile.ZipFile(io.BytesIO(archive)) as file:
        file.extractall(folder)
    done = subprocess.run(
        ["Rscript", "refit.R"], cwd=folder, check=True, capture_output=True, text=True
    )
    verdict = re.search(r"(\d+) of the report's (\d+) results.*", done.stdout, re.DOTALL)
    print(f"\nThe R script of the {folder.name} report: {verdict[0].strip() if verdict else done}")
    return bool(verdict and verdict[1] == verdict[2])


def check_refit_script(folder: Path) -> bool:
    first, second = (Writer(Heading("Simulation", simulated=True), "") for _ in range(2))
    monthly.write(first, simulate.monthly())
    live.write(second, simulate.live())
    written = {"monthly": first, "live": second}
    agreed = [agrees_with_r(download.archive(out, b""), folder / k) for k, out in written.items()]
    return all(agreed) and not first.failed and not second.failed
