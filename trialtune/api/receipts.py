"""A request that is repeated with the same key does nothing twice."""

import hashlib
from collections.abc import Callable
from typing import Annotated, Any

from ninja import Header, Schema

from clinic import audit
from clinic.errors import RefusedError
from clinic.models.tokens import Receipt
from trialtune.api.access import Request, actor

Key = Annotated[
    str,
    Header(
        alias="Idempotency-Key",
        pattern=r"^[!-~]{1,100}$",
        description="Your own name for this request, such as a UUID.",
    ),
]


def once(
    request: Request, key: str, act: Callable[[], Schema], content: bytes | None = None
) -> Any:
    """The change and its receipt commit together. A refusal has none, so it can be tried again.

    `content` stands for a body whose bytes differ from one sending to the next.
    """
    sent = request.body if content is None else content
    digest = hashlib.sha256(request.path.encode() + b"\n" + sent).hexdigest()
    with audit.locked():
        if known := Receipt.objects.filter(user=actor(request), key=key).first():
            if known.request != digest:
                raise RefusedError("This Idempotency-Key was used for another request.")
            return known.reply
        try:
            reply = act().model_dump(mode="json")
        except RefusedError as error:
            refusal = error  # raised after the commit, which keeps an alert that it caused
        else:
            Receipt.objects.create(user=actor(request), key=key, request=digest, reply=reply)
            return reply
    raise refusal
