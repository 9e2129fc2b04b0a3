"""Tokens, roles and limits."""

import io
import re
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.test import Client

from clinic import web
from clinic.actions import accounts, studies, tokens
from clinic.models import AuditEntry, Role
from clinic.permissions import SYSTEM
from tests.access import ANALYSTS, READERS, RECORDERS, UNBLINDED
from tests.api.app import App
from tests.builders import NAME, PASSWORD, Clinic, signed_in
from tests.optimizer.live.lab import Lab
from trialtune.api import access, api

OPERATORS = {Role.INVESTIGATOR, Role.OPERATOR}
DAY = {"day": "2027-03-01"}


def endpoints(participant, session, pair):
    """Path → who may, and for a POST a body that is well formed."""
    person, live = f"/participants/{participant.public_id}", f"/sessions/{session.public_id}"
    visit = participant.visits.first()
    use = DAY | {"program_set": str(pair.public_id), "used": 1}
    return (
        (f"{person}/recordings", RECORDERS, DAY | {"file": io.BytesIO()}),
        ("/study", READERS, None),
        ("/participants", READERS, None),
        ("/tables", ANALYSTS, None),
        ("/tables/comparisons", ANALYSTS, None),
        (f"{person}/visits", READERS, None),
        (f"{person}/task-results", READERS, None),
        (f"{person}/fits", UNBLINDED, None),
        (f"{person}/survey", RECORDERS, None),
        (f"{person}/answers", RECORDERS, use),
        (f"{person}/problems", RECORDERS, {"text": "Pain"}),
        (f"{person}/task-scores", RECORDERS, DAY | {"score": 2.0}),
        (
            f"/visits/{visit.public_id}/questionnaires",
            RECORDERS,
            {"questionnaire": "PHQ-9", "answers": []},
        ),
        (f"{person}/sessions", OPERATORS, {}),
        (live, UNBLINDED, None),
        (f"/pairs/{pair.public_id}/tell", OPERATORS, {"answer": "a"}),
        *((f"{live}/{verb}", OPERATORS, {}) for verb in ("start", "ask", "pause")),
        *((f"{live}/{verb}", OPERATORS, {}) for verb in ("end-stage", "end")),
    )


def test_every_endpoint_opens_for_its_roles_at_their_sites_in_the_tokens_study(db, clock):
    lab = Lab.by_hand(schedule={"opening_visits": ["baseline"]})
    clinic, study = lab.clinic, lab.study
    session = lab.open(lab.wearer(name=NAME))
    pair = lab.start(session)
    far = studies.add_site(actor=SYSTEM, study=study, name="Far away", time_zone="UTC")
    other = Clinic.create().study
    accounts.grant_role(actor=SYSTEM, study=other, user=lab.operator, role=Role.INVESTIGATOR)
    apps = {role: App(clinic.staff(role), study) for role in READERS}
    strangers = [App(clinic.staff(Role.INVESTIGATOR, far), study), App(lab.operator, other)]
    reader, walked = App(lab.operator, study, writes=False), set()

    for path, allowed, body in endpoints(session.participant, session, pair):

        def call(app, path=path, body=body):
            return app.client.get(f"/api/v1{path}") if body is None else app.send(path, body)

        for role, app in apps.items():
            response = call(app)
            assert response.status_code in ((200, 409) if role in allowed else (403,)), (path, role)
            assert NAME not in str(response.json())
        assert (call(reader).status_code == 403) == (body is not None), path
        for app in strangers:
            response = call(app)
            assert response.status_code == (404 if re.search(r"\d", path) else 200), path
            assert session.participant.code not in response.text
        walked.add(re.sub(r"[\da-f-]{36}", "{id}", path).replace("comparisons", "{name}"))
    assert {f"/api/v1{path}" for path in walked} == set(api.get_openapi_schema()["paths"])


ENDINGS = {
    "expiry": lambda user, clock: clock.shift(timedelta(401)),
    "revoking": lambda user, _: tokens.revoke_token(actor=user, token=user.api_tokens.get()),
    "new password": lambda user, _: accounts.set_password(actor=user, user=user, password="x" * 12),
    "lost phone": lambda user, _: accounts.reset_second_factor(actor=SYSTEM, user=user, reason="L"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_token_stops_working(clinic, clock, ending):
    app = App(clinic.investigator, clinic.study)
    app.get("/study")
    ENDINGS[ending](clinic.investigator, clock)
    app.get("/study", 401)


def test_a_token_has_the_roles_of_the_moment(clinic):
    user = clinic.staff(Role.STATISTICIAN)
    app = App(user, clinic.study)
    accounts.revoke_role(actor=SYSTEM, membership=user.memberships.get())
    app.get("/participants", 404)


def test_only_its_owner_or_a_manager_sees_or_revokes_a_token(clinic):
    App(clinic.staff(), clinic.study)
    token, colleague = clinic.study.api_tokens.get(), clinic.staff()
    assert "Phone app" not in signed_in(colleague).get(web.url("tokens", clinic.study)).text
    with pytest.raises(PermissionDenied):
        tokens.revoke_token(actor=colleague, token=token)
    signed_in(clinic.investigator).post(web.url("revoke_token", token))
    assert clinic.study.api_tokens.get().revoked


def test_a_token_needs_the_password_is_shown_once_and_is_stored_nowhere(clinic):
    client, url = signed_in(clinic.investigator), web.url("new_token", clinic.study)
    form = {"name": "R script", "days": 30}
    assert "no token was made" in client.post(url, form | {"password": "wrong"}).text
    secret = re.search(r"trialtune_\w+", client.post(url, form | {"password": PASSWORD}).text)[0]
    reply = Client().get("/api/v1/study", headers={"Authorization": f"Bearer {secret}"})
    assert reply.json()["name"] == clinic.study.name
    token = clinic.study.api_tokens.get()
    assert not token.writes
    stored = str(vars(token)) + str(list(AuditEntry.objects.values_list()))
    assert secret not in stored + client.get(web.url("tokens", clinic.study)).text


def test_each_token_has_its_own_allowance_each_minute(clinic, clock, monkeypatch):
    monkeypatch.setattr(access, "PER_MINUTE", 3)
    busy, quiet = (App(clinic.investigator, clinic.study) for _ in range(2))
    replies = [busy.client.get("/api/v1/study") for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    quiet.get("/study")
    clock.shift(int(replies[-1]["Retry-After"]))
    busy.get("/study")
