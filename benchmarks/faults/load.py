"""Participants who answer and staff who ask for jobs, over HTTP, and what must hold afterwards."""

import json
import random
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

import requests
import time_machine
from django.conf import settings
from django.urls import reverse

from clinic import web
from clinic.actions.accounts import claim_installation
from clinic.actions.visits import next_follow_up
from clinic.models import AuditEntry, Job, User
from devices.models import ProgramSet
from optimizer import tasks as optimizer_tasks
from optimizer.models import Fit, Plan
from reports import tasks as report_tasks
from reports.models import Report
from surveys.actions.links import renew_link
from surveys.daily import SurveyDay
from surveys.models import Comparison, HeldSubmission
from tests import builders


def staff_browser(user: User) -> requests.Session:
    browser, token = requests.Session(), secrets.token_hex(16)
    session = builders.signed_in(user).cookies[settings.SESSION_COOKIE_NAME].value
    browser.cookies.update({settings.SESSION_COOKIE_NAME: session, "csrftoken": token})
    browser.headers["X-CSRFToken"] = token
    return browser


def post(browser: Any, url: str, form: dict[str, Any]) -> str | None:
    """Where the page leads once it has saved the form. None if it did not say so."""
    with suppress(requests.RequestException):
        response = browser.post(url, form, allow_redirects=False, timeout=60)
        return response.headers.get("Location")
    return None


@dataclass
class Diary:
    """One participant answers yesterday, then today, and then keeps changing their mind."""

    participant: int
    path: str
    forms: list[dict[str, Any]]
    acknowledged: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def next_form(self, rng: random.Random) -> dict[str, Any]:
        waiting = [form for form in self.forms if not self.acknowledged[form["day"]]]
        form = waiting[0] if waiting else rng.choice(self.forms)
        last = self.acknowledged[form["day"]][-1:]
        return form | {"answer": rng.choice([a for a in ("a", "b", "unsure") if [a] != last])}


class Load:
    def __init__(self, url: str, participants: int) -> None:
        self.url, self.counts = url, Counter[str]()
        with time_machine.travel(datetime.now(UTC) - timedelta(2)):
            claim_installation(simulated=False)
            # Where it is about noon, so that no survey closes during the run.
            zone = f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"
            self.clinic = builders.Clinic.create(time_zone=zone)
            people = [self.clinic.enrol() for _ in range(participants)]
            for person in people:
                self.clinic.program(person)
                builders.answer(builders.fresh(person))
        self.diaries = [self._diary(builders.fresh(person)) for person in people]
        self.visits = [web.url("plan_visit", v) for v in map(next_follow_up, people) if v]
        self.people = [str(person.public_id) for person in people]
        self.browser = staff_browser(self.clinic.investigator)

    def _diary(self, person: Any) -> Diary:
        days: list[Any] = [SurveyDay.of(person, person.today() - timedelta(n)) for n in (2, 1, 0)]
        forms = [
            {
                "day": survey.day.isoformat(),
                "program_set": survey.calendar.program_set.public_id,
                "used": survey.due.number,
                "against_day": before.day.isoformat(),
                "against_number": before.due.number,
            }
            for before, survey in pairwise(days)
        ]
        link = renew_link(actor=self.clinic.investigator, participant=person)
        return Diary(person.pk, reverse("today", args=[link.token]), forms)

    def answer(self, diaries: list[Diary], rng: random.Random) -> None:
        """As a participant would, send the same answer again until the page says it is saved."""
        diary = rng.choice(diaries)
        form = diary.next_form(rng)
        while not (saved := post(requests, self.url + diary.path, form)):
            self.counts["answers sent again"] += 1
            time.sleep(0.3)
        if "held" not in saved:
            diary.acknowledged[form["day"]].append(form["answer"])
        time.sleep(rng.expovariate(5))

    def ask_for_a_job(self, rng: random.Random) -> None:
        if rng.random() < 0.6 and self.visits:
            kind, path, form = "plans", self.visits.pop(), {}
        else:
            path = web.url("reports", self.clinic.study)
            kind, form = "reports", {"participant": rng.choice(self.people)}
        leads_to = post(self.browser, self.url + path, form)
        self.counts[f"{kind} asked for"] += bool(leads_to)
        time.sleep(rng.expovariate(1 / 5))

    def problems(self) -> Iterator[str]:
        yield from self._answer_problems()
        yield from self._job_problems()
        yield from self._plan_problems()

    def _answer_problems(self) -> Iterator[str]:
        """The trail must hold each acknowledged answer exactly once, in order, and no other."""
        history = defaultdict(list)
        entries = AuditEntry.objects.filter(table=Comparison._meta.label_lower).order_by("pk")
        for row, snapshot in entries.values_list("row", "snapshot"):
            history[row].append(json.loads(snapshot)["answer"])
        stored = defaultdict(list)
        comparisons = Comparison.objects.filter(participant__study=self.clinic.study)
        for row, who, on, now in comparisons.values_list("pk", "participant", "a__day", "answer"):
            stored[who, str(on)].append((history[row], now))
        for diary in self.diaries:
            for day, answers in diary.acknowledged.items():
                self.counts["answers acknowledged"] += len(answers)
                found = stored.pop((diary.participant, day), [])
                if found != ([(answers, answers[-1])] if answers else []):
                    yield f"Participant {diary.participant}, {day}: sent {answers}, stored {found}."
        if stored or HeldSubmission.objects.exists():
            yield "An answer was held, or stored without having been sent."

    def _job_problems(self) -> Iterator[str]:
        for job in Job.objects.all():
            self.counts[f"jobs {job.state}"] += 1
            self.counts["jobs tried more than once"] += job.attempts > 1
            if job.state == Job.State.FAILED:
                self.counts[f"jobs failed: {job.message.replace(str(job.pk), 'N')}"] += 1
            if job.is_open or (job.state == Job.State.FAILED and not job.message):
                yield f"Job {job.pk} is {job.state}, and says {job.message!r}."
        for kind, task, results in [
            ("plans", optimizer_tasks.plan_visit, Plan.objects.count()),
            ("reports", report_tasks.build_report, Report.objects.count()),
        ]:
            done = task.jobs().filter(state=Job.State.DONE).count()
            if not done or done != results:
                yield f"{done} jobs for {kind} are done, and {results} {kind} are stored."
            if task.jobs().count() < self.counts[f"{kind} asked for"]:
                yield f"A request for {kind} was acknowledged, and has no job."

    def _plan_problems(self) -> Iterator[str]:
        for proposal in ProgramSet.objects.exclude(state=ProgramSet.State.PROGRAMMED):
            plan = Plan.objects.filter(program_set=proposal).first()
            programs = set(proposal.programs.values_list("pk", flat=True))
            if not (plan and plan.fit.map.content):
                yield f"Program set {proposal.pk} has no plan or no map."
            elif len(proposal.order) != plan.batch["turns"] or set(proposal.order) != programs:
                yield f"Program set {proposal.pk} is half written."
        if Fit.objects.exclude(pk__in=Plan.objects.values("fit")).exists():
            yield "A fit was stored without its plan."
