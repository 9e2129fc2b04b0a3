"""Every URL, as every role and as a stranger."""

import re
from collections import Counter

from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from clinic import audit
from clinic.actions.accounts import grant_role
from clinic.actions.studies import add_site
from clinic.models import AuditEntry, Job, Participant, Record, Role
from clinic.permissions import SYSTEM
from tests import access
from tests.access import known_pages
from tests.builders import NAME, Clinic, make_user, pdf_text, signed_in

# A value with its unit, or as a table's heading. A study's own limits blind nobody.
SETTING = re.compile(r"\d\s(Hz|µs)\b|\((Hz|µs)\)")
NAMES_LIMITS = {"protocol"}


def url_names(patterns, namespace=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            inner = f"{namespace}{pattern.namespace}:" if pattern.namespace else namespace
            yield from url_names(pattern.url_patterns, inner)
        else:
            yield f"{namespace}{pattern.name}" if pattern.name else f"unnamed: {pattern.pattern}"


def owners(page):
    for argument in page.arguments:
        if isinstance(argument, Job):
            yield from filter(None, [argument.participant, argument.study])
        elif isinstance(argument, Record):
            yield from argument.lineage()


def staff_in_every_role(studies):
    users = {role: make_user() for role in Role}
    for study in studies:
        for role, user in users.items():
            grant_role(actor=SYSTEM, study=study, user=user, role=role)
    return users


def is_refusal(response):
    to_sign_in = response.status_code == 302 and response.url.startswith(reverse("sign_in"))
    return to_sign_in or response.status_code in (401, 403, 404, 405)


def text_of(response):
    content = response.getvalue()
    return pdf_text(content) if content.startswith(b"%PDF") else content.decode(errors="replace")


def changes_since(cutoff):
    """Logging a download repeats a row as it stood. Anything else is a change."""
    earlier = AuditEntry.objects.filter(sequence__lte=cutoff)
    return [
        entry
        for entry in AuditEntry.objects.filter(sequence__gt=cutoff)
        if not earlier.filter(table=entry.table, row=entry.row, snapshot=entry.snapshot).exists()
    ]


def test_each_url_opens_for_its_roles_alone_and_keeps_names_and_settings_from_the_rest(world):
    pages = known_pages(world)
    studies = list(type(world.study).objects.all())
    elsewhere = make_user()
    for study in studies:
        site = add_site(actor=SYSTEM, study=study, name="Far away", time_zone="UTC")
        grant_role(actor=SYSTEM, study=study, user=elsewhere, role=Role.INVESTIGATOR, site=site)
    visitors = {role: signed_in(user) for role, user in staff_in_every_role(studies).items()}
    visitors |= {
        "stranger": Client(),
        "no role": signed_in(make_user()),
        "other study": signed_in(Clinic.create().staff(Role.INVESTIGATOR)),
        "other site": signed_in(elsewhere),
    }

    faults, start = [], audit.cutoff()
    for page in pages:
        url = page.url
        personal = any(isinstance(owner, Participant) for owner in owners(page))
        for who, client in visitors.items():
            if page.allowed in (access.ANYONE, access.ANY_STAFF, access.TOKEN_ONLY):
                staff = page.allowed == access.ANY_STAFF and who != "stranger"
                allowed = staff or page.allowed == access.ANYONE
            elif who == "other site" and not (personal and page.site_bound):
                continue
            elif who == "other study" and not page.arguments:
                allowed = Role.INVESTIGATOR in page.allowed
            else:
                allowed = who in page.allowed

            response = client.get(url)
            if not allowed:
                if not (is_refusal(response) and is_refusal(client.post(url))):
                    faults.append(f"{page.name} is open to {who}")
                continue
            if page.allowed == access.ANYONE:
                works = response.status_code != 403  # some need a credential in the URL
            else:
                works = response.status_code == 405 or not is_refusal(response)
            if not works:
                faults.append(f"{page.name} gives {who} a {response.status_code}")
            blinded = who in (Role.COORDINATOR, "stranger") and page.name not in NAMES_LIMITS
            if blinded and SETTING.search(text_of(response)):
                faults.append(f"{page.name} shows a setting to {who}")
            nameless = who in (Role.STATISTICIAN, Role.ADMINISTRATOR, "no role", "other site")
            if nameless and page.allowed != access.ANYONE and NAME in text_of(response):
                faults.append(f"{page.name} shows a name to {who}")
    assert not faults, "\n".join(faults)
    assert set(url_names(get_resolver().url_patterns)) == {page.name for page in pages}
    assert not [entry.action for entry in changes_since(start)]


def test_no_two_urls_share_a_name():
    counts = Counter(url_names(get_resolver().url_patterns))
    assert [name for name, count in counts.items() if count > 1] == []
