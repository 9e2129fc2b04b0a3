"""A browser without the browser: it follows links and sends forms as the pages wrote them."""

import html
import re
from html.parser import HTMLParser
from urllib.parse import urljoin

from django.test import Client

from clinic import audit
from clinic.permissions import SYSTEM
from surveys.actions.links import renew_link
from surveys.history import History


class Page(HTMLParser):
    def __init__(self, client, url, response):
        super().__init__()
        self.client, self.status = client, response.status_code
        self.url = response.redirect_chain[-1][0] if response.redirect_chain else url
        self.html = response.content.decode()
        self.text = " ".join(html.unescape(re.sub(r"<[^>]+>", " ", self.html)).split())
        self.controls, self.form, self.open, self.select = [], None, None, None
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        a = dict(attributes)
        if tag == "form":
            self.form = {"action": a.get("action", self.url), "fields": {}}
        elif tag == "input" and (a["type"] not in ("radio", "checkbox") or "checked" in a):
            self.form["fields"][a["name"]] = a.get("value", "on" * ("checked" in a))
        elif tag == "select":
            self.select = a["name"]
        elif tag == "option" and "selected" in a:
            self.form["fields"][self.select] = a["value"]
        elif tag in ("a", "button"):
            self.open = a | {"text": "", "form": self.form}
            self.controls.append(self.open)

    def handle_endtag(self, tag):
        if tag in ("a", "button"):
            self.open = None

    def handle_data(self, data):
        if self.open:
            self.open["text"] += data

    def offers(self, pattern):
        return [c for c in self.controls if re.match(pattern, " ".join(c["text"].split()))]

    def tap(self, pattern, **typed):
        assert self.offers(pattern), f"No {pattern!r} in: {self.text}"
        control = self.offers(pattern)[0]
        if "href" in control:
            return visit(urljoin(self.url, control["href"]), self.client)
        pressed = {control["name"]: control["value"]} if "name" in control else {}
        url, fields = control["form"]["action"], control["form"]["fields"] | pressed | typed
        sent = {name: value for name, value in fields.items() if value is not None}
        return Page(self.client, url, self.client.post(url, sent, follow=True))

    def answer(self):
        return self.tap(r"Yes, |I used \w+ \d")

    def questions(self):
        return list(dict.fromkeys(re.findall(r'name="(against:[^"]+)"', self.html)))


def visit(url, client=None):
    client, path = client or Client(), re.sub(r"^https?://[^/]+", "", url)
    return Page(client, path, client.get(path, follow=True))


def started(clinic, **fields):
    """Someone programmed today, and their link."""
    who = clinic.enrol(**fields)
    clinic.program(who)
    return who, renew_link(actor=SYSTEM, participant=who).url


def trained_on(participant, outcome="Overall"):
    """What a fit would see: (day of month, earlier day of month, answer)."""
    pairs = History(participant, audit.cutoff()).pairs(outcome)
    return [(pair.a.day.day, pair.b.day.day, pair.comparison.answer) for pair in pairs]
