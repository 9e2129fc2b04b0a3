"""The two questionnaires of Zhao et al."""

from surveys.questionnaires.instruments import Instrument, Item, Option, Scale


def _options(*labels: str) -> tuple[Option, ...]:
    return tuple(Option(value=value, label=label) for value, label in enumerate(labels))


_HOW_OFTEN = _options("Not at all", "Several days", "More than half the days", "Nearly every day")
_PROBLEMS = (
    "Little interest or pleasure in doing things",
    "Feeling down, depressed, or hopeless",
    "Trouble falling or staying asleep, or sleeping too much",
    "Feeling tired or having little energy",
    "Poor appetite or overeating",
    "Feeling bad about yourself — or that you are a failure or have let yourself or your family "
    "down",
    "Trouble concentrating on things, such as reading the newspaper or watching television",
    "Moving or speaking so slowly that other people could have noticed? Or the opposite — being "
    "so fidgety or restless that you have been moving around a lot more than usual",
)

PHQ_9 = Instrument(
    name="PHQ-9",
    instructions="Over the last 2 weeks, how often have you been bothered by any of the following "
    "problems?",
    credit="Developed by Drs. Robert L. Spitzer, Janet B.W. Williams, Kurt Kroenke and colleagues, "
    "with an educational grant from Pfizer Inc.",
    items=(
        *(Item(text=problem, options=_HOW_OFTEN) for problem in _PROBLEMS),
        Item(
            text="Thoughts that you would be better off dead or of hurting yourself in some way",
            options=_HOW_OFTEN,
            alert_from=1,
            topic="self-harm",
        ),
        Item(
            text="If you checked off any problems, how difficult have these problems made it for "
            "you to do your work, take care of things at home, or get along with other people?",
            options=_options(
                "Not difficult at all",
                "Somewhat difficult",
                "Very difficult",
                "Extremely difficult",
            ),
            stands_alone=True,
        ),
    ),
    scales=(
        Scale(
            name="Total",
            items=tuple(range(1, 10)),
            least_answered=7,
            whole=True,
            bands=(
                (0, "minimal"),
                (5, "mild"),
                (10, "moderate"),
                (15, "moderately severe"),
                (20, "severe"),
            ),
        ),
    ),
)

# Numbers and scoring only. The wording is the World Health Organization's: a site loads its own.
WHOQOL_BREF = Instrument(
    name="WHOQOL-BREF",
    credit="© World Health Organization.",
    items=tuple(
        Item(options=tuple(Option(value=v) for v in range(1, 6)), reverse=number in (3, 4, 26))
        for number in range(1, 27)
    ),
    scales=(
        Scale(name="Overall", items=(1, 2), least_answered=2),
        Scale(name="Physical", items=(3, 4, 10, 15, 16, 17, 18), least_answered=6),
        Scale(name="Psychological", items=(5, 6, 7, 11, 19, 26), least_answered=5),
        Scale(name="Social", items=(20, 21, 22), least_answered=2),
        Scale(name="Environment", items=(8, 9, 12, 13, 14, 23, 24, 25), least_answered=6),
    ),
    most_missing=5,
)

STANDARD = {instrument.name: instrument for instrument in (PHQ_9, WHOQOL_BREF)}
