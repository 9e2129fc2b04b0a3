"""Who is asking, how often, and what they may reach."""

import time
from typing import TypeVar
from uuid import UUID

from django.core.cache import cache
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from ninja.security import HttpBearer
from ninja.throttling import BaseThrottle

from clinic import permissions
from clinic.models import Record, Study, User
from clinic.models.tokens import ApiToken
from clinic.permissions import May

R = TypeVar("R", bound=Record)

PER_MINUTE = 600


class Request(HttpRequest):
    auth: ApiToken


class Bearer(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> ApiToken | None:
        known = ApiToken.objects.filter(digest=ApiToken.digest_of(token))
        found = known.select_related("user", "study").first()
        if not (found and found.works):
            return None
        found.user.through_token = found.name
        return found


class PerToken(BaseThrottle):
    """Counts in whole minutes. Ninja's own throttles share their state between threads."""

    def allow_request(self, request: Request) -> bool:  # type: ignore[override]
        key = f"api:{request.auth.public_id}:{time.time() // 60}"
        cache.add(key, 0, 120)
        return cache.incr(key) <= PER_MINUTE

    def wait(self) -> float:
        return 60 - time.time() % 60


def actor(request: Request) -> User:
    return request.auth.user


def allow(request: Request, record: R, permission: May) -> R:
    held = permissions.granted(actor(request), record)
    if not held or record.owner(Study) != request.auth.study:
        raise Http404  # another site's records are not known to exist
    if permission not in held:
        raise PermissionDenied("Your role in this study does not allow that.")
    if request.method == "POST" and not request.auth.writes:
        raise PermissionDenied("This token only reads.")
    return record


def find(request: Request, model: type[R], id: UUID, permission: May) -> R:
    return allow(request, get_object_or_404(model, public_id=id), permission)
