"""The chapters on what each participant prefers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from optimizer.engine import methods
from optimizer.engine.interface import A_WON, B_WON, TIE, Answers
from optimizer.engine.validation import FEWEST_DECIDED
from optimizer.maps import MOST_FOR_PLANES, outcome_maps, preference_map
from reports.preferences.findings import Analysis, Finding, Status
from reports.preferences.sentences import RESULTS, best_setting, conclusion, headline, named
from reports.writing.wording import ALPHA, NOT_ESTIMATED, counted, p_value
from reports.writing.writer import Writer

ROOM = 1300  # characters that the first page has for participants' own sentences
PREFERRED = {A_WON: "a", B_WON: "b", TIE: "tie"}
MODELS = {
    "peak": (
        "Each participant's preference is modelled as one main peak, at times with rival peaks, "
        "plus a small rough part. Answers follow a logistic likelihood with a threshold for ties. "
        "The posterior is a cloud of such landscapes, sampled by Monte Carlo."
    ),
    "s_ucb": (
        "A Gaussian process with a probit likelihood is fitted to each participant's comparisons, "
        "as in Zhao et al. (2021). It has a squared-exponential kernel with one length scale for "
        "each parameter, and a Laplace approximation to the posterior. A tie counts as half a win "
        "each way."
    ),
}


def results(out: Writer, analysis: Analysis, room: int = ROOM) -> None:
    out.headline, findings = headline(analysis), analysis.findings
    out.paragraph(out.headline)
    if not findings:
        return
    if failed := analysis.with_status(Status.FAILED):
        out.warnings.append(
            f"The analysis failed for {counted(len(failed), 'participant')}{named(failed)}. "
            "Their answers are counted, but they have no estimates."
        )
    lines = [(f"{finding.code}:", conclusion(finding)) for finding in findings]
    if sum(len(code + line) + 50 for code, line in lines) <= room:
        out.summary += lines
    out.table(
        ["Participant", "Result", "p", "Best estimate"],
        [
            [
                f.code,
                RESULTS[f.status],
                p_value(f.p_value),
                best_setting(f) if f.has_optimum else NOT_ESTIMATED,
            ]
            for f in findings
        ],
        right=[2],
        caption=(
            "Whether each participant's answers favour some settings over others. A setting is "
            f"named only where they do (one-sided p ≤ {ALPHA})."
        ),
    )
    out.paragraph(
        "Settings that the data cannot tell apart may still differ, and settings near a best "
        f"estimate may be as good. Each participant is tested alone, so up to 1 in {1 / ALPHA:.0f} "
        "of those without any preference will seem to have one.",
        "note",
    )
    out.tables["comparisons"] = pd.DataFrame(row for f in findings for row in _comparisons(f))
    out.methods |= _methods(analysis)


def _comparisons(finding: Finding) -> list[dict[str, object]]:
    space, answers = finding.participant.space, finding.participant.answers
    return [
        {"participant": finding.code, "study_day": days.max(), "preferred": PREFERRED[result]}
        | {
            f"{side}_{name}": value
            for side, setting in zip("ab", pair, strict=True)
            for name, value in space.decode(setting).items()
        }
        for pair, result, days in zip(answers.pairs, answers.results, answers.days, strict=True)
    ]


def _methods(analysis: Analysis) -> dict[str, str]:
    best = (
        "The tested setting with the highest fitted preference, among those that the participant's "
        "limits allow. An untested setting may be better."
        if analysis.tested_only
        else "The setting that the study's tuning method recommends within the participant's "
        "limits, tested or not. The report uses no prior from other participants, so that their "
        "results are independent; a recommendation made at a visit can therefore differ."
    )
    return {
        "Preference model": (
            f"{methods.MONTHLY[analysis.method]}. {MODELS.get(analysis.method, '')}"
        ),
        "Test for a preference": (
            "A Monte Carlo test of the hypothesis that the participant likes all tested settings "
            "equally. It measures how far wins pile up on the same and on nearby settings, fits no "
            "model, and allows for comparisons that share one use of a setting. It is one-sided, "
            "not corrected for the number of participants, and its smallest p is 0.0005."
        ),
        "Decided answers": (
            "Answers that prefer one of two different settings. Only these are tested and scored, "
            f"and a participant needs {FEWEST_DECIDED}. Ties still inform the model."
        ),
        "Best estimate": best,
    }


def preference_maps(
    out: Writer, analysis: Analysis, outcomes: Mapping[str, Mapping[str, Answers]] | None = None
) -> None:
    """`outcomes` has each participant's answers on further outcomes, by code."""
    if not any(finding.model for finding in analysis.findings):
        out.paragraph("No participant has a decided answer, so there is no map.")
        return
    out.paragraph(
        "A map shows how much the participant is estimated to like each setting, and how uncertain "
        "that estimate is (its SD). Both are in SDs of the noise in their answers. Zero is their "
        "average tested setting, and a setting that is 1 higher than another wins about three "
        "comparisons in four. Dots are tested settings: larger if compared more often, darker if "
        "more recently. Where the answers show a preference, a star marks the best estimate."
    )
    for finding in analysis.findings:
        if finding.model:
            out.heading(f"Participant {finding.code}", 2)
            _overall_maps(out, finding)
            if outcomes and outcomes[finding.code]:
                _outcome_maps(out, analysis, finding, outcomes[finding.code])


def _overall_maps(out: Writer, finding: Finding) -> None:
    space, outlook = finding.participant.space, finding.outlook
    draw = partial(
        preference_map,
        space,
        finding.model,
        finding.participant.answers,
        finding.setting,
        region=partial(outlook.region.contains, space) if outlook and finding.has_optimum else None,
        region_label="Holds the best setting (90%)",
        mark_best=finding.has_optimum,
    )
    parts = [f"{finding.code}, the whole range.", conclusion(finding)]
    if finding.status != Status.PREFERENCE:
        parts.append("Any pattern in this map may be chance.")
    varied = sum(parameter.count > 1 for parameter in space.parameters)
    if varied > 2:
        shown = "two parameters" if varied <= MOST_FOR_PLANES else "one parameter"
        held = "the best estimate" if finding.has_optimum else "one setting"
        parts.append(
            f"Each slice varies {shown} and holds the others at {held}; tested settings are "
            "projected onto it."
        )
    out.figure(draw(), " ".join(parts), width=0.95)
    if finding.has_optimum and not space.categorical.all():
        caption = f"{finding.code}, close up around the best estimate, on its own colour scale."
        out.figure(draw(close_up=True), caption, width=0.95)


def _outcome_maps(
    out: Writer, analysis: Analysis, overall: Finding, outcomes: Mapping[str, Answers]
) -> None:
    person = overall.participant
    found = {
        outcome: analysis.examine(replace(person, answers=answers), quick=True)
        for outcome, answers in outcomes.items()
    }
    fits = {
        outcome: (f.model, f.participant.answers, f.setting, f.has_optimum)
        for outcome, f in found.items()
        if f.model and f.setting is not None and f.p_value is not None
    }
    for names in (list(fits)[i : i + 9] for i in range(0, len(fits), 9)):
        out.figure(
            outcome_maps(person.space, {name: fits[name] for name in names}),
            f"{person.code}, by outcome. A star marks the best tested setting where the answers "
            "show a preference; any pattern in a map without one may be chance.",
        )
    out.table(
        ["Outcome", "Comparisons", "p", "Best tested setting"],
        [
            [
                outcome,
                f"{f.comparisons:,}",
                p_value(f.p_value),
                best_setting(f) if f.has_optimum else RESULTS[f.status],
            ]
            for outcome, f in found.items()
        ],
        right=[1, 2],
        caption=f"{person.code}, by outcome. The p values are one-sided and not adjusted.",
    )
