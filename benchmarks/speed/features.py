"""What is timed, by interface. With `scale` 10, each input is ten times as large as with 1."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from django.conf import settings
from django.db import transaction
from django.test import Client, override_settings

from benchmarks import exchange, simulated_studies
from benchmarks.speed import installations
from benchmarks.speed.pages import Subjects, every_page
from clinic.actions.accounts import set_password
from clinic.actions.visits import next_follow_up
from clinic.models import Identity, Job
from clinic.permissions import SYSTEM
from devices.profile import device_of
from optimizer.actions.plans import request_maps, request_plan
from optimizer.engine import methods, simulation
from optimizer.engine.interface import A_WON, Answers, Batch
from optimizer.live import sessions
from optimizer.validation.actions import request_validation
from reports.actions import request_report
from reports.stats import fit_mixed
from surveys import reminders
from surveys.movement.actions import add_recording
from surveys.movement.simulation import simulate
from surveys.tasks import make_up_missed_days
from tests import builders
from tests.api.app import App
from tests.devices.exoboot.test_replay import record
from tests.exchange.files import consented
from tests.forms import forms_on
from tests.optimizer.live.lab import Lab
from trialtune.amendments import amend
from trialtune.oversight import actions as oversight


@dataclass(frozen=True)
class Feature:
    name: str
    run: Callable[[], object]
    quick: bool = False  # then it runs several times, and the first is left out


def undone(act: Callable[..., object], *arguments: Any, **options: Any) -> Callable[[], None]:
    """So that every feature meets the same data. The commit's write to disk is not timed."""

    def run() -> None:
        with transaction.atomic():
            act(*arguments, **options)
            transaction.set_rollback(True)

    return run


@dataclass
class Features:
    place: Any
    scale: int

    def __post_init__(self) -> None:
        self.subjects = Subjects.find(veteran=self.scale > 1)
        self.rng, self.folder = np.random.default_rng(self.scale), Path(self.place.folder).parent
        self.space = device_of(self.subjects.study.protocol).space
        settings.ALLOWED_HOSTS.append("testserver")

    def page(self) -> Iterator[Feature]:
        urls, user = every_page(self.subjects), builders.fresh(self.subjects.user)
        set_password(actor=SYSTEM, user=user, password=builders.PASSWORD)
        client, posted = builders.signed_in(user), set()

        def post(action: str, data: dict[str, Any]) -> None:
            own = Client()  # a post can end the session
            own.cookies.load({name: cookie.value for name, cookie in client.cookies.items()})
            own.post(action, data)

        for name, url in urls.items():
            if client.get(url).status_code < 400:
                yield Feature(name, lambda url=url: client.get(url).getvalue(), quick=True)  # type: ignore[misc]
            for form in forms_on(client, url)[:1]:
                if form.action not in posted:
                    posted.add(form.action)
                    send = undone(post, form.action, form.filled())
                    yield Feature(f"{name}, its form sent", send, quick=True)

    def job(self) -> Iterator[Feature]:
        """What a page asks of a worker, and what beat does by itself."""
        user, who, wearer = self.subjects.user, self.subjects.participant, self.subjects.wearer
        own: dict[str, Any] = {"actor": user, "participant": who}
        visit: Any = next_follow_up(who)
        content = simulate(self.rng, repeats=5 * self.scale).csv()

        def work(request: Callable[[], object]) -> None:
            request()
            builders.run_jobs()
            job = Job.objects.latest("pk")
            assert job.state == Job.State.DONE, job.message

        requests: dict[str, Callable[[], object]] = {
            "plan": partial(request_plan, actor=user, visit=visit),
            "maps": partial(request_maps, **own),
            "validation session": partial(request_validation, **own),
            "recording": partial(add_recording, name="", content=content, day=who.today(), **own),
            "casebook": partial(oversight.print_casebook, **own),
            "report on a participant": partial(request_report, study=who.study, **own),
            "report on a monthly study": partial(request_report, actor=user, study=who.study),
            "report on a live study": partial(request_report, actor=user, study=wearer.study),
            "prior of a live session": partial(
                sessions.open_session,
                actor=user,
                participant=wearer,
                boots=wearer.live_sessions.get().boots,
            ),
        }
        for name, request in requests.items():
            blocks_others = name in ("plan", "validation session")
            yield Feature(name, (undone if blocks_others else partial)(work, request))
        trail = partial(oversight.export_audit_trail, actor=user, about=who, search={})
        yield Feature("a participant's audit trail as CSV", lambda: sum(map(len, trail())))

        @override_settings(MAIL_CONFIGURED=True)
        def remind() -> None:
            Identity.objects.update(email="someone@example.org")
            reminders.queue_due()

        study = who.study
        for name, section, changes in (
            ("a lower amplitude limit for everyone", "device", {"amplitude_limit": 0.5}),
            ("a new gap between everyone's visits", "schedule", {"usual_days": 36}),
        ):
            edit = {"version": study.protocol.number, "section": section, "changes": changes}
            yield Feature(name, undone(amend, actor=user, study=study, reason="Timed", **edit))
        yield Feature("sweep for reminders", undone(remind), quick=True)
        yield Feature("sweep for missed days", undone(make_up_missed_days))

    def api(self) -> Iterator[Feature]:
        user, who = self.subjects.user, self.subjects.participant
        app, person = App(user, who.study), f"/participants/{who.public_id}"
        tables = [f"/tables/{name}" for name in ("participants", "comparisons")]
        lists = [f"{person}/{name}" for name in ("visits", "fits", "task-results", "survey")]
        for path in ("/study", "/participants", "/tables", *tables, *lists):
            yield Feature(path.replace(str(who.public_id), "ID"), partial(app.get, path), True)
        sent, visit = builders.submission(who), next_follow_up(who)
        assert visit
        day = {"day": str(sent.day)}
        pairs = [{"day": str(v.day), "program": v.number, "answer": "a"} for v in sent.verdicts]
        use = {"program_set": str(sent.program_set), "used": sent.used, "comparisons": pairs}
        form = {"questionnaire": "PHQ-9", "answers": [{"item": 1, "value": 1}]}
        for path, body in {
            f"{person}/answers": day | use,
            f"{person}/problems": {"text": "Pain"},
            f"{person}/task-scores": day | {"score": 2.0},
            f"/visits/{visit.public_id}/questionnaires": form,
        }.items():
            yield Feature(f"POST {path.rpartition('/')[2]}", undone(app.post, path, body), True)

        lab = Lab.by_hand(live={"choices": 5 * self.scale})
        session = lab.open()
        operator, live = App(lab.operator, lab.study), f"/sessions/{session.public_id}"

        def trial() -> None:
            operator.post(f"{live}/start")
            while pair := operator.post(f"{live}/ask")["pair"]:
                answer = "ab"[pair["a"]["frequency"] < pair["b"]["frequency"]]
                operator.post(f"/pairs/{pair['id']}/tell", {"answer": answer})

        yield Feature("ask and tell for a trial", trial)

    def command(self) -> Iterator[Feature]:
        def command(*arguments: object, **variables: str) -> Callable[[], object]:
            place = replace(self.place, env=self.place.env | variables)
            return partial(installations.command, place, *arguments)

        study, out, backup = self.subjects.study, self.folder / "out", self.folder / "backup.zip"
        own = "--user", self.subjects.user.username, "--study", study.name
        new = {"TRIALTUNE_DATA_DIR": str(self.folder / "new"), "DATABASE_URL": "", "REDIS_URL": ""}
        yield Feature("--help", command("--help"), quick=True)
        yield Feature("migrate", command("migrate"))
        yield Feature("verify_audit", command("verify_audit"))
        yield Feature("backup", command("backup", backup))
        yield Feature("restore", command("restore", backup, **new))
        for name in exchange.FORMATS:
            yield Feature(f"export {name}", command("export", name, "--out", out, *own))
        pairs, log = self.folder / "pairs.csv", self.folder / "boot.csv"
        clinic = builders.Clinic.create()
        people = [consented(clinic, f"P{n}", exchange.DAYS + 5) for n in range(2 * self.scale)]
        pairs.write_text(exchange.simulated_file(people, 100 * len(people)))
        by = "--user", clinic.investigator.username
        yield Feature("import", command("import", "comparisons", pairs, "--yes", *by))
        yield Feature("analyze", command("analyze", self._comparisons(), "--out", out))
        plot = "--plot", self.folder / "plot.png", "--method", "peak", "--rounds", 3
        yield Feature("simulate", command("simulate", "estand", "--people", 2 * self.scale, *plot))
        log.write_text("\n".join(record(ticks=1200 * self.scale)[0]))
        yield Feature("replay_gait", command("replay_gait", log))

    def python(self) -> Iterator[Feature]:
        from optimizer.engine import probit  # noqa: F401 (so that loading it is not timed)
        from optimizer.engine.ranknet_training import train_on_comparisons
        from reports.analyze import analyze

        def ask(method: str, loop: str, told: Answers, batch: Batch) -> None:
            tuner = methods.tuner(method, loop, self.space, 0)
            tuner.tell(told)
            tuner.ask(batch)

        def walk(method: str) -> None:
            tuner = methods.tuner(method, "live", self.space, 0)
            rounds = simulation.live_rounds(tuner, simulation.Participant(self.space, 0))
            list(islice(rounds, 5 * self.scale))

        month = Batch(programs=9, new=6, turns=35)
        told = Answers.of(*self._pairs(0, 40 * self.scale))
        for method in methods.MONTHLY:
            yield Feature(f"a month by {method}", partial(ask, method, "monthly", told, month))
        for method in ("peak", "cma_es"):
            yield Feature(f"a trial by {method}", partial(walk, method))
        earlier = [Answers.of(*self._pairs(seed, 100)) for seed in range(2 * self.scale)]
        yield Feature("cohort_prior", partial(methods.cohort_prior, self.space, earlier))
        pooled = sum(earlier[1:], earlier[0])
        yield Feature("train RankNet", partial(train_on_comparisons, self.space, pooled, 0))
        tasks = simulated_studies.tasks(self.rng, 0.3, people=5 * self.scale)
        formula = "score ~ preference + month + (1 + preference|participant)"
        for link in ("identity", "log"):
            yield Feature(f"fit_mixed, {link}", partial(fit_mixed, formula, tasks, link=link))
        yield Feature("analyze", partial(analyze, self._comparisons(), self.folder / "out"))

    def _pairs(self, seed: int, count: int) -> tuple[list[Any], list[int]]:
        """With a setting for every five answers, as in a monthly study."""
        person = simulation.Participant(self.space, seed)
        tried = self.space.candidates(count // 5, self.rng)
        pairs = [self.rng.choice(tried, 2, replace=False) for _ in range(count)]
        return pairs, [person.prefers(*pair) for pair in pairs]

    def _comparisons(self) -> Path:
        lines = ["participant,a_frequency,a_pulse_width,b_frequency,b_pulse_width,preferred"]
        for seed in range(2 * self.scale):
            for (a, b), result in zip(*self._pairs(seed, 100), strict=True):
                lines.append(",".join(map(str, [f"P{seed}", *a, *b, "ba"[result == A_WON]])))
        (file := self.folder / "answers.csv").write_text("\n".join(lines))
        return file
