"""What several endpoints share."""

from typing import Annotated, Any
from uuid import UUID

from django.db.models import Choices
from ninja import Field, Schema
from ninja.pagination import LimitOffsetPagination
from pydantic import BaseModel, BeforeValidator, ConfigDict

Text = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]
Values = dict[str, float | str]

# In JSON 7.0 is a whole number, but "7" and true are not.
WHOLE = BeforeValidator(lambda x: int(x) if isinstance(x, float) and x.is_integer() else x)

_PROBLEMS = {
    400: "The body cannot be read",
    401: "The token is missing, expired or revoked",
    403: "The role or the token does not allow it",
    404: "No such record at your sites",
    409: "Refused; nothing was changed",
    413: "The request is too large",
    422: "A field is missing or wrong",
    429: "Too many requests; see Retry-After",
}


class Body(BaseModel):
    """A misspelt field is an error, not a value that is dropped."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Stored(Schema):
    id: UUID


class Problem(Schema):
    detail: str | list[dict[str, Any]]


class Pages(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=1000)
        offset: int = Field(0, ge=0, le=10**9)


def listed(choices: type[Choices]) -> Any:
    """In place: several models have a `State`, and the schema would keep one for all."""
    return Field(json_schema_extra={"enum": choices.values})


def gives(reply: Any, **openapi: Any) -> dict[str, Any]:
    """An endpoint's options: its reply, and the ways in which it can fail."""
    described = {status: {"description": text} for status, text in _PROBLEMS.items()}
    return {
        "response": {200: reply, frozenset(_PROBLEMS): Problem},
        "openapi_extra": {"responses": described, **openapi},
    }
