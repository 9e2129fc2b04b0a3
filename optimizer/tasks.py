"""The optimizer's jobs. Each imports its body as it runs, which the web process never does."""

from clinic.jobs import Run, task
from clinic.models import Participant, Visit


@task(queue="fits")
def plan_visit(run: Run, visit: int, take_home: bool, stamp: str) -> None:
    from optimizer import planning

    planning.plan_visit(run, Visit.objects.get(pk=visit), take_home, stamp)


@task(queue="fits")
def update_maps(run: Run, participant: int) -> None:
    from optimizer import planning

    planning.update_maps(run, Participant.objects.get(pk=participant))
