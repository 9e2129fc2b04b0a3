"""A job's page, and its progress, which htmx polls."""

from uuid import UUID

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django_htmx.http import HttpResponseClientRefresh

from clinic import permissions, web
from clinic.models import Job
from clinic.permissions import May
from clinic.web import StaffRequest


def _visible(request: StaffRequest, id: UUID) -> Job:
    job = get_object_or_404(Job, public_id=id)
    request.may = permissions.granted(request.user, job.participant or job.study)
    if May.SEE_DATA not in request.may:
        raise Http404
    return job


def job_page(request: StaffRequest, id: UUID) -> HttpResponse:
    job = _visible(request, id)
    about = job.participant or job.study
    back = web.url("participant" if job.participant else "study", about)
    context = {"job": job, "title": job.title, "about": about, "back": back}
    return render(request, "jobs/job.html", context)


def progress(request: StaffRequest, id: UUID) -> HttpResponse:
    job = _visible(request, id)
    if not job.is_open:
        return HttpResponseClientRefresh()
    return render(request, "jobs/_progress.html", {"job": job})


urlpatterns = [
    path("jobs/<uuid:id>/", job_page, name="job"),
    path("jobs/<uuid:id>/progress/", progress, name="job_progress"),
]
