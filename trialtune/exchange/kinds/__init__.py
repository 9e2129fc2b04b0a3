"""The kinds of file that a study can import, in the order in which a lab brings them."""

from clinic import permissions
from clinic.errors import RefusedError
from clinic.models import Study, User
from devices.profile import device_of
from surveys.movement.design import movement_of
from surveys.questionnaires.design import questionnaires_of
from trialtune.exchange.kinds.assessments import Questionnaire, TaskScores
from trialtune.exchange.kinds.comparisons import Comparisons
from trialtune.exchange.kinds.participants import Participants
from trialtune.exchange.kinds.programs import Configurations, Programs
from trialtune.exchange.kinds.wearers import PreferredSettings
from trialtune.exchange.plan import Plan


def kinds(study: Study, actor: User) -> dict[str, Plan]:
    """Those that the study has and the actor's role allows, each with an empty plan."""
    protocol = study.protocol
    offered: dict[str, type[Plan]] = {"participants": Participants}
    if device_of(protocol).contacts:
        offered["configurations"] = Configurations
    if study.loop == Study.Loop.MONTHLY:
        offered["programs"] = Programs
    offered["comparisons"] = Comparisons
    if movement_of(protocol).task:
        offered["task_scores"] = TaskScores
    if study.loop == Study.Loop.LIVE:
        offered["preferred_settings"] = PreferredSettings
    plans = [kind(key, study, actor) for key, kind in offered.items()]
    forms = questionnaires_of(protocol)
    plans += [Questionnaire(forms.known[name], study, actor) for name in forms.asked]
    may, found = permissions.granted(actor, study), {}
    for plan in plans:
        while plan.key in found:  # a questionnaire may be named like another kind
            plan.key += "_2"
        found[plan.key] = plan
    return {key: plan for key, plan in found.items() if plan.needs in may}


def kind_of(study: Study, actor: User, key: str) -> Plan:
    known = kinds(study, actor)
    if key not in known:
        allowed = ", ".join(known) or "nothing"
        raise RefusedError(f"In this study your role can import {allowed}.")
    return known[key]
