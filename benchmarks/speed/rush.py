"""The load benchmark's run: the report, the answers, the pages and the memory."""

import http.client
import os
import random
import re
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import count, islice
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlencode

import numpy as np
from django.urls import reverse

from benchmarks.faults.load import post, staff_browser
from benchmarks.services import wait_until
from benchmarks.speed.pages import Subjects, every_page
from clinic import web
from clinic.models import Job, Participant
from reports.tasks import build_report
from surveys.actions.links import current_link
from surveys.daily import open_days
from surveys.models import Comparison
from surveys.submissions import Submission
from tests import builders

ANSWER_MS, PAGE_MS, WEB_MB, WORKER_MB = 200, 300, 200, 1500
PHONES = 400  # that can wait at once
REPEATS = 3  # of each page


@dataclass(frozen=True)
class Answer:
    participant: int
    path: str
    sent: Submission


def open_answers(who: Participant) -> Iterator[Answer]:
    """Yesterday's and today's, as their pages would send them."""
    link, (first, second) = current_link(who), open_days(who)
    assert link
    yesterday, today = (builders.submission(who, days_ago=n) for n in (1, 0))
    if yesterday.used != today.used:
        today = replace(today, against_day=first, against_number=yesterday.used, answer="a")
    else:
        today = Submission(second, today.program_set, today.used)
    for sent in (yesterday, today):
        yield Answer(who.pk, reverse("survey_day", args=[link.token, sent.day]), sent)


def answers(people: list[Participant]) -> Iterator[Answer]:
    """Everyone fills in yesterday, then today. After that they keep changing their minds."""
    days = list(zip(*map(open_answers, people), strict=True))
    for turn in count():
        for answer in days[turn % 2]:
            said = answer.sent.answer and "ab"[turn // 2 % 2]
            yield replace(answer, sent=replace(answer.sent, answer=said))


def send(address: str, answer: Answer, due: float) -> tuple[float, float] | str:
    """Milliseconds from when it was due until it was saved, and until the next page was read."""
    form = urlencode({name: value for name, value in asdict(answer.sent).items() if value})
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "text/html"}
    try:
        with closing(http.client.HTTPConnection(address, timeout=120)) as phone:
            phone.request("POST", answer.path, form, headers)
            reply = phone.getresponse()
            reply.read()
            saved, leads_to = time.perf_counter(), reply.getheader("Location")
            if not leads_to or "held" in leads_to:
                return f"not saved ({reply.status})"
            phone.request("GET", leads_to, headers={"Accept": "text/html"})
            if b"Saved: you used" not in phone.getresponse().read():
                return "not shown as saved"
    except (OSError, http.client.HTTPException) as error:
        return type(error).__name__
    return 1000 * (saved - due), 1000 * (time.perf_counter() - due)


def processor_seconds(pids: list[int]) -> float:
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


class Rush:
    def __init__(self, place: Any, options: Namespace) -> None:
        self.place, self.options, self.subjects = place, options, Subjects.find(veteran=True)
        self.pages = {} if options.without_pages else every_page(self.subjects)
        people = list(self.subjects.study.participants.order_by("pk"))
        self.answers = list(islice(answers(people), round(options.rate * options.seconds)))
        self.browser = staff_browser(self.subjects.user)

    def run(self) -> Iterator[str]:
        post(self.browser, self.place.url + web.url("reports", self.subjects.study), {})
        report, started = build_report.jobs().latest("pk"), time.monotonic()
        wait_until(lambda: builders.fresh(report).message, "the report to start")
        yield from self._answer()
        if builders.fresh(report).state != Job.State.RUNNING:
            yield "The report was not being built throughout."
        yield from self._lost_answers()
        yield from self._open_pages()
        if self.options.until_report_ends:
            wait_until(lambda: not builders.fresh(report).is_open, "the report", 4 * 3600)
            report.refresh_from_db()
            print(f"The report is {report.state} after {time.monotonic() - started:.0f} s")
            if report.state != Job.State.DONE:
                yield f"The report failed: {report.message}"
        for name, limit in ("web", WEB_MB), ("reports", WORKER_MB):
            peak = max(map(peak_megabytes, self.place.pids(name)))
            print(f"Peak memory of the {name} process: {peak:.0f} MB")
            if peak >= limit:
                yield f"The {name} process passed {limit} MB."

    def _answer(self) -> Iterator[str]:
        """An open loop: each arrives at its random moment, however the earlier ones fare."""
        rng, address = random.Random(0), self.place.url.removeprefix("http://")
        moments = sorted(rng.uniform(0, self.options.seconds) for _ in self.answers)
        worked, start, sending = processor_seconds(self.place.pids("web")), time.perf_counter(), []
        with ThreadPoolExecutor(PHONES) as phones:
            for answer, moment in zip(self.answers, moments, strict=True):
                time.sleep(max(0, start + moment - time.perf_counter()))
                sending.append(phones.submit(send, address, answer, start + moment))
        worked = processor_seconds(self.place.pids("web")) - worked
        results = [each.result() for each in sending]
        errors = Counter(each for each in results if isinstance(each, str))
        yield from (f"{times} answers: {error}." for error, times in errors.items())
        print(f"{len(results)} answers in {self.options.seconds:g} s, {errors.total()} errors")
        print(f"Processor time of the web server: {1000 * worked / len(results):.1f} ms an answer")
        waits = np.array([each for each in results if not isinstance(each, str)]).reshape(-1, 2)
        for title, times in zip(("saved", "the next page is read"), waits.T, strict=True):
            middle, high, worst = np.percentile(times, [50, 95, 100])
            print(f"Until {title}: median {middle:.0f}, 95% {high:.0f}, worst {worst:.0f} ms")
        if high >= ANSWER_MS:
            yield f"The 95th percentile passed {ANSWER_MS} ms."

    def _lost_answers(self) -> Iterator[str]:
        last = {(each.participant, each.sent.day): each.sent.answer for each in self.answers}
        rows = Comparison.objects.filter(
            participant__study=self.subjects.study, a__day__in={day for _, day in last}
        )
        stored = sorted(rows.values_list("participant", "a__day", "answer"))
        if stored != sorted((*key, said) for key, said in last.items() if said):
            yield "The stored answers are not the last that were sent."

    def _open_pages(self) -> Iterator[str]:
        slowest = []
        for name, path in self.pages.items():
            times = []
            for _ in range(REPEATS):
                start = time.perf_counter()
                reply = self.browser.get(self.place.url + path, allow_redirects=False)
                times.append(1000 * (time.perf_counter() - start))
            if reply.status_code >= 500:
                yield f"The page {name} failed."
            elif reply.ok:
                slowest.append((median(times), name))
        slowest.sort(reverse=True)
        if slowest:
            print(f"{len(slowest)} pages: median {median(ms for ms, _ in slowest):.0f} ms")
        for ms, name in slowest[:8]:
            print(f"{ms:6.0f} ms {name}")
        if slow := sum(ms >= PAGE_MS for ms, _ in slowest):
            yield f"{slow} pages passed {PAGE_MS} ms."
