"""For a monitor to poll. It says which parts work, and nothing of any study."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.urls import path

from trialtune import health


@login_not_required
def report(request: HttpRequest) -> JsonResponse:
    parts = health.check()
    states = {name: "ok" if works else "down" for name, works in parts.items()}
    return JsonResponse(states, status=200 if all(parts.values()) else 503)


urlpatterns = [path("health/", report, name="health")]
