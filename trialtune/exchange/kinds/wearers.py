"""Where earlier wearers' tuning ended, for the cohort prior and for RankNet."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from clinic.errors import RefusedError
from clinic.permissions import May
from devices.space import DECIMALS, Values
from optimizer.live.learning import add_preferred_settings, objection_to_preferred
from trialtune.exchange.fields import PARTICIPANT, USABLE, Field
from trialtune.exchange.plan import RECORDED, Plan, SkippedError, Step
from trialtune.exchange.reading import Reading, Row

ROWS_A_STEP = 200


class PreferredSettings(Plan):
    title = "Earlier wearers' preferred settings"
    about = "One row for each trial of someone outside the study, in any of the parameters."
    needs = May.AMEND

    def fields(self) -> list[Field]:
        also = (PARTICIPANT.key, PARTICIPANT.label, *PARTICIPANT.also)
        wearer = Field("wearer", "Wearer's code", required=True, also=also, context=True)
        return [wearer, *map(Field.of, self.device.space.parameters), USABLE]

    def take(self, rows: Iterable[Row], reading: Reading) -> None:
        if not any(map(reading.has, self.device.space.names)):
            raise RefusedError("No column was found for any of the device's parameters.")
        held = self.study.preferred_settings.values_list("wearer", "values")
        # Two trials can end alike, so each recorded setting stands for one row.
        recorded = Counter((wearer, frozenset(values.items())) for wearer, values in held)
        new: dict[int, tuple[str, Values]] = {}
        for row in rows:
            with self.judging(row.number):
                values = self._values(row)
                if recorded[same := (row["wearer"], frozenset(values.items()))] > 0:
                    recorded[same] -= 1
                    raise SkippedError(RECORDED)
                new[row.number] = row["wearer"], values
        numbers = list(new)
        for start in range(0, len(numbers), ROWS_A_STEP):
            some = numbers[start : start + ROWS_A_STEP]
            pairs = [new[number] for number in some]
            write = partial(add_preferred_settings, actor=self.actor, study=self.study, rows=pairs)
            self.steps.append(Step(some, write, rehearse=False))

    def _values(self, row: Row) -> Values:
        if row.fault:
            raise RefusedError(row.fault)
        if row["usable"] == "no":
            raise SkippedError("It is marked as not usable.")
        if len(row["wearer"]) > 60:
            raise RefusedError("A wearer's code has at most 60 characters.")
        given = {name: row[name] for name in self.device.space.names if row[name] is not None}
        values = {k: v if isinstance(v, str) else round(v, DECIMALS) for k, v in given.items()}
        if problem := objection_to_preferred(self.device.space, values):
            raise RefusedError(problem)
        return values
