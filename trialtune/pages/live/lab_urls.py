"""All that the lab's network can reach."""

from django.http import HttpRequest, HttpResponse

from trialtune.pages.live import tablet

urlpatterns = tablet.urlpatterns


def handler404(request: HttpRequest, exception: Exception) -> HttpResponse:
    return tablet.closed(request, "Scan the code on the operator's console.", status=404)


def handler500(request: HttpRequest) -> HttpResponse:
    return HttpResponse("Something went wrong. Tell the operator.", "text/plain", status=500)


handler400 = handler403 = handler404
