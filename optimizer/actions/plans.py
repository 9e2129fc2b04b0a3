from clinic import audit
from clinic.actions.visits import next_follow_up
from clinic.errors import RefusedError
from clinic.models import Job, Participant, Visit
from clinic.permissions import Actor, May, require
from devices import calendar
from devices.actions.proposals import require_programmable
from devices.models import ProgramSet
from optimizer import tasks


def proposal_stamp(participant: Participant) -> str:
    """Changes when someone edits what a plan that is being computed would write over."""
    earlier = calendar.open_set(participant)
    leads = list(participant.configurations.values_list("pk", "version"))
    return f"{earlier and (earlier.pk, earlier.version)} {participant.phase} {leads}"


def ends_tuning(visit: Visit) -> bool:
    """The last visit, and any after it or after leaving the study, give programs to take home."""
    participant = visit.participant
    last = visit.number == participant.study.protocol.schedule.visits
    return last or participant.state in Participant.ENDED or not next_follow_up(participant)


@audit.action
def request_plan(*, actor: Actor, visit: Visit, take_home: bool = False) -> Job:
    """Asking twice starts one job."""
    take_home = take_home or ends_tuning(visit)
    require_programmable(actor, visit, take_home)
    audit.require_unlocked(visit)
    participant = visit.participant
    earlier = calendar.open_set(participant)
    if earlier and earlier.state == ProgramSet.State.APPROVED:
        raise RefusedError(f"The plan for {earlier.visit} is approved. Discard it first.")
    running = tasks.plan_visit.jobs(visit=visit.pk).filter(state__in=Job.OPEN).first()
    return running or tasks.plan_visit.start(
        actor,
        visit,
        f"Plan for {participant}, {visit}",
        visit=visit.pk,
        take_home=take_home,
        stamp=proposal_stamp(participant),
    )


@audit.action
def request_maps(*, actor: Actor, participant: Participant) -> Job:
    require(actor, May.REPORT, participant)
    running = tasks.update_maps.jobs(participant=participant.pk).filter(state__in=Job.OPEN).first()
    return running or tasks.update_maps.start(
        actor, participant, f"Maps for {participant}", participant=participant.pk
    )
