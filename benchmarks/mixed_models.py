"""Check the mixed models against R.

    python -m benchmarks.mixed_models [FOLDER]

FOLDER holds expected.json, with R's results, and the tables that it names. The other checks run R
itself, which needs lmerTest, glmmTMB, emmeans and jsonlite. Exits with 1 if any check fails.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import simulated_studies as simulate
from benchmarks.refit_script import check_refit_script
from reports import stats

Case = dict[str, Any]

# Coefficients and Tukey's limits are in SEs; log-likelihood and p are absolute; the rest relative.
TOLERANCES = {
    "coefficient": 0.01,
    "SE": 0.01,
    "SD": 0.01,
    "log-likelihood": 0.01,
    "df": 0.01,
    "F or t": 0.01,
    "p": 0.001,
    "Tukey limit": 0.01,
}
REQUIRED_SPEED_UP = 2
REPEATS = 7

# Real data sets that come with R: data, formula, link, method, and a factor to test.
R_DATA = [
    ("nlme::Orthodont", "distance ~ age * Sex + (age|Subject)", "identity", "REML", None),
    ("nlme::Orthodont", "distance ~ age + Sex + (age||Subject)", "identity", "ML", None),
    ("nlme::Orthodont", "distance ~ age + Sex + (1|Subject)", "log", "ML", None),
    ("nlme::Oats", "yield ~ Variety + factor(nitro) + (1|Block)", "identity", "REML", "Variety"),
    ("nlme::Machines", "score ~ Machine + (Machine|Worker)", "identity", "REML", "Machine"),
    ("nlme::Machines", "score ~ 0 + Machine + (1|Worker)", "identity", "ML", None),
    ("nlme::BodyWeight", "weight ~ Time * factor(Diet) + (Time|Rat)", "identity", "REML", None),
    ("nlme::Oxboys", "height ~ age + I(age^2) + (age + I(age^2)|Subject)", "identity", "ML", None),
    ("nlme::Oxboys", "height ~ age + (age|Subject)", "log", "ML", None),
    (
        "datasets::ChickWeight",
        "log(weight) ~ Time + factor(Diet) + (Time|Chick)",
        "identity",
        "REML",
        "factor(Diet)",
    ),
    ("datasets::ChickWeight", "weight ~ Time + (Time|Chick)", "log", "ML", None),
    ("datasets::CO2", "uptake ~ log(conc) + Type * Treatment + (1|Plant)", "log", "ML", None),
    ("datasets::CO2", "uptake ~ Type + Type:log(conc) + (1|Plant)", "identity", "REML", None),
    ("datasets::Orange", "circumference ~ sqrt(age) + (1|Tree)", "log", "ML", None),
    (
        "lme4::grouseticks",
        "log1p(TICKS) ~ factor(YEAR) + HEIGHT + (1|BROOD)",
        "identity",
        "REML",
        "factor(YEAR)",
    ),
    ("MASS::OME", "cbind(Correct, Trials - Correct) ~ Loud + Noise + (1|ID)", "logit", "ML", None),
]


def fit_case(case: Case, table: pd.DataFrame) -> stats.MixedFit:
    method = case["method"]
    method = "reml" if "REML" in method else "quadrature" if "AGQ" in method else "ml"
    return stats.fit_mixed(case["formula"], table, case["family"], case["link"], method)


def errors(case: Case, table: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    """Each kind of departure from R's result."""
    if case.get("kind") == "ttest":
        yield from t_test_errors(case, table)
        return
    fit = fit_case(case, table)
    se = pd.Series(case["se"])
    if list(se.index) != list(fit.params.index):
        yield "coefficient", np.inf
    yield "coefficient", (fit.params - pd.Series(case["fixed"])) / se
    yield "SE", fit.bse / se - 1
    yield "log-likelihood", fit.llf - case["logLik"]
    (sd,) = map(pd.Series, case["re_sd"].values())
    yield "SD", (fit.random_sd - sd) / sd.clip(lower=0.01)  # R's zero can be 1e-5
    if case.get("residual_sd"):
        yield "SD", fit.residual_sd / case["residual_sd"] - 1
    if "p" in case:
        yield "p", fit.pvalues - pd.Series(case["p"])
    if "df_satterthwaite" in case:
        yield "df", fit.df / pd.Series(case["df_satterthwaite"]) - 1
    if anova := case.get("anova"):
        test = fit.f_test(anova["term"])
        yield "F or t", test.statistic / anova["F"] - 1
        yield "df", test.df_den / anova["df2"] - 1
        yield "p", test.p - anova["p"]
        for ours, theirs in zip(fit.tukey(anova["term"]), case["tukey"], strict=True):
            yield "p", ours.p - theirs["p"]
            yield "Tukey limit", (ours.lower - theirs["lower"]) / theirs["se"]


def t_test_errors(case: Case, trials: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    choices = answers_from_counts(trials, "correct", "total")
    result = stats.experienced_against_naive(
        choices.assign(experienced=choices["experience"] != "naive")
    )
    for ours, key in (
        (result.headline, "per_participant_welch"),
        (result.paper, "per_trial_student"),
    ):
        assert isinstance(ours, stats.Finding)
        yield "F or t", ours.statistic / case[key]["t"] - 1
        yield "df", ours.df / case[key]["df"] - 1
        yield "p", ours.p - case[key]["p"]


def answers_from_counts(counts: pd.DataFrame, correct: str, total: str) -> pd.DataFrame:
    rows = counts.loc[counts.index.repeat(counts[total])]
    return rows.assign(correct=rows.groupby(level=0).cumcount() < rows[correct])


def check_cases(title: str, folder: Path) -> bool:
    cases = json.loads((folder / "expected.json").read_text())
    worst, failures = dict.fromkeys(TOLERANCES, 0.0), []
    for case in cases:
        for kind, error in errors(case, pd.read_csv(folder / case["csv"])):
            size = np.nan_to_num(np.abs(np.asarray(error)), nan=np.inf).max()
            worst[kind] = max(worst[kind], size)
            if size > TOLERANCES[kind]:
                failures.append((case["id"], f"{kind} off by {size:.2g}"))
    print(f"\n{title}: {len(cases) - len(dict(failures))} of {len(cases)} within tolerance")
    print("  worst:", ", ".join(f"{kind} {size:.1e}" for kind, size in worst.items()))
    for failure in failures:
        print("  FAILED", *failure)
    return not failures


def check_table_two(folder: Path) -> bool:
    """Zhao et al.'s Table II, against the figures that follow from its counts."""
    counts = pd.read_csv(folder / "table2.csv")
    print("\nTable II: mean accuracy, t test, pooled binomial test (one-sided)")
    right = True
    for prefix, expected in ("", "64.45% 0.0387 0.002786"), ("top_", "72.43% 0.0208 0.0002111"):
        answers = answers_from_counts(counts, f"{prefix}correct", f"{prefix}total")
        result = stats.against_chance(answers)
        assert isinstance(result.headline, stats.Finding)
        assert isinstance(result.paper, stats.Finding)
        figures = f"{result.mean:.2%} {result.headline.p:.3g} {result.paper.p:.4g}"
        print(f"  {result.correct}/{result.total}: {figures}, expected {expected}")
        right &= figures == expected
    return right


def new_case(name: str, formula: str, link: str, method: str, **extra: Any) -> Case:
    family = "binomial" if link == "logit" else "gaussian"
    case = {"id": name, "csv": f"{name}.csv", "formula": formula, "family": family}
    return case | {"link": link, "method": method} | {k: v for k, v in extra.items() if v}


def other_cases(folder: Path) -> Iterator[Case]:
    for i, (data, formula, link, method, factor) in enumerate(R_DATA):
        name = f"{data.split('::')[1]}_{i}"
        yield new_case(name, formula, link, method, r_data=data, factor=factor)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        choices = simulate.choices(rng, 1.0, 0.2, 0.3)
        choices["experienced"] = np.where(choices["experienced"], "TRUE", "FALSE")  # R's spelling
        scores = simulate.scores(rng, 0.3, 0.05 * seed)
        scores["phase"] = rng.choice(["early", "Late", "middle"], len(scores))
        for name, table, formula, link, method, factor in [
            (
                "slopes",
                scores,
                "score ~ visit + phase + (visit|participant)",
                "identity",
                "REML",
                "phase",
            ),
            (
                "tasks",
                simulate.tasks(rng, 0.3, 5),
                "score ~ month * preference + I(month^2) + (1|participant)",
                "log",
                "ML",
                None,
            ),
            (
                "laplace",
                choices,
                "correct ~ rmse + experienced + (rmse|participant)",
                "logit",
                "ML",
                None,
            ),
            (
                "quadrature",
                choices,
                "correct ~ rmse + factor(trial) + (1|participant)",
                "logit",
                "ML AGQ25",
                None,
            ),
        ]:
            case = new_case(f"{name}_{seed}", formula, link, method, factor=factor)
            # Dropping rows unbalances the design, where the df are hardest to get right.
            sample = table.sample(frac=0.75, random_state=rng)
            sample.to_csv(folder / case["csv"], index=False)
            yield case


def run_r(cases: list[Case], folder: Path) -> None:
    (folder / "cases.json").write_text(json.dumps(cases))
    subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], check=True)


def check_speed(folder: Path) -> bool:
    table = simulate.tasks(np.random.default_rng(0), 0.3)
    table = table[table["score"] > 0]  # glmmTMB needs starting values otherwise
    formula = "score ~ month + preference + I(month^2) + I(preference^2) + (1|participant)"
    case = new_case("speed", formula, "log", "ML", repeats=REPEATS)
    table.to_csv(folder / case["csv"], index=False)
    run_r([case], folder)
    (theirs,) = (case["seconds"] for case in json.loads((folder / "expected.json").read_text()))
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        fit_case(case, table).coefficients()
        times.append(time.process_time() - start)
    ours = statistics.median(times)
    agrees = check_cases("The timed fit", folder)
    print(
        f"  log link, {len(table)} rows, median CPU time of {REPEATS}: {ours * 1000:.0f} ms, "
        f"glmmTMB {theirs * 1000:.0f} ms, ratio {theirs / ours:.1f}"
    )
    return agrees and theirs / ours >= REQUIRED_SPEED_UP


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="holds expected.json")
    parser.add_argument("--without-r", action="store_true", help="check FOLDER alone")
    options = parser.parse_args()
    if not options.without_r and not shutil.which("Rscript"):
        parser.error("Rscript was not found. Install R, or pass --without-r.")
    if options.without_r and not options.folder:
        parser.error("--without-r needs a folder.")
    passed = []
    if options.folder:
        passed.append(check_cases("Reference cases", options.folder))
        if (options.folder / "table2.csv").exists():
            passed.append(check_table_two(options.folder))
    if not options.without_r:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            run_r(list(other_cases(folder)), folder)
            passed.append(check_cases("Other data, fitted by R now", folder))
            passed += [check_speed(folder), check_refit_script(folder)]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
