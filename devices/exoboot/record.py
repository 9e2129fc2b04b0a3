"""The base of everything that crosses a process boundary or is stored."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Validated, immutable, plain data: `model_dump(mode="json")` and `model_validate`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
