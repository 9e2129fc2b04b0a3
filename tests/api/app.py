"""A lab's app."""

from uuid import uuid4

from django.test import Client

from clinic.actions.tokens import make_token


class App:
    def __init__(self, user, study, writes=True):
        self.secret = make_token(actor=user, study=study, name="Phone app", writes=writes, days=400)
        self.client = Client(headers={"Authorization": f"Bearer {self.secret}"})

    def get(self, path, status=200, **query):
        return checked(self.client.get(f"/api/v1{path}", query), status)

    def send(self, path, body=None, key=None):
        headers = {"Idempotency-Key": key or str(uuid4())}
        kind = {} if "file" in (body or {}) else {"content_type": "application/json"}
        return self.client.post(f"/api/v1{path}", body or {}, headers=headers, **kind)

    def post(self, path, body=None, status=200, key=None):
        return checked(self.send(path, body, key), status)


def checked(response, status):
    assert response.status_code == status, response.text
    return response.json()
