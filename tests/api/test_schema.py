"""Schemathesis: generated requests, valid and not, get replies that the schema describes."""

import os
from collections import Counter

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.core.failures import FailureGroup

from tests.api.app import App
from tests.builders import Clinic, answer
from tests.optimizer.live.lab import Lab
from trialtune.api import access

EXAMPLES = int(os.environ.get("API_EXAMPLES", 6))  # for each endpoint, valid and again invalid


@pytest.fixture
def schema(db, monkeypatch):
    monkeypatch.setattr(access, "PER_MINUTE", 10**9)
    # As Django's test client does: the test's transaction must outlive a request.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", WSGIHandler())
    schema.config.generation.update(with_security_parameters=False)  # the test gives the token
    yield schema
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def test_replies_keep_to_the_schema(schema, clock):
    clinic, lab = Clinic.create(), Lab.by_hand()
    participant, session = clinic.enrol(), lab.open()
    plan, pair = clinic.program(participant), lab.start(session)
    answer(participant)
    monthly, live = App(clinic.investigator, clinic.study), App(lab.operator, lab.study)
    known = {"day": "2027-03-01", "program_set": str(plan.public_id), "questionnaire": "PHQ-9"}
    statuses, faults = Counter(), {}

    def send(case, realistic):
        """Real ids stand in for generated ones, or nearly every reply would be a 404."""
        in_lab = "sessions" in case.path or "pairs" in case.path
        person = session.participant if in_lab else participant
        ids = {"participants": person, "visits": plan.visit, "sessions": session, "pairs": pair}
        made_invalid = {
            place.value for place, part in case.meta.components.items() if part.mode.is_negative
        }
        if "id" in case.path_parameters and "path" not in made_invalid:
            case.path_parameters["id"] = str(ids[case.path.split("/")[3]].public_id)
        if realistic and not made_invalid:
            if case.media_type == "application/json":
                case.body |= {name: known[name] for name in known if name in case.body}
            if "name" in case.path_parameters:
                case.path_parameters["name"] = "days"
        token = f"Bearer {(live if in_lab else monthly).secret}"
        try:
            statuses[case.call_and_validate(headers={"Authorization": token}).status_code] += 1
        except FailureGroup as failure:
            faults[case.operation.label] = f"{failure.message} {case.body!r:.300}"

    for result in schema.get_all_operations():
        operation = result.ok()
        takes_input = list(operation.iter_parameters())
        for mode in GenerationMode if takes_input else [GenerationMode.POSITIVE]:
            settings(
                max_examples=EXAMPLES,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )(given(operation.as_strategy(generation_mode=mode), st.booleans())(send))()
    assert not faults, "\n".join(f"{label}: {fault}" for label, fault in faults.items())
    assert {200, 409, 422} <= set(statuses)
