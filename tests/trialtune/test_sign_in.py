import base64
import io
import re

import pytest
from django.core.management import CommandError, call_command
from django.test import Client, RequestFactory
from django.urls import reverse
from django_otp.oath import totp

from clinic import idle
from clinic.actions import accounts
from clinic.models import AuditEntry, Installation, Signature, User
from clinic.verification import verify
from tests.builders import PASSWORD, fresh, make_user, signed_in
from trialtune.pages.setup import setup_code

NEW = "another long password"
MINUTE = 60


@pytest.fixture(autouse=True)
def as_in_production(db, clock, settings):
    settings.SECOND_FACTOR_REQUIRED, settings.IDLE_MINUTES = True, 20


class Person:
    """A member of staff with a browser and a phone."""

    def __init__(self, user=None, **fields):
        self.user = user or make_user(**fields)
        self.client = Client(headers={"Accept": "text/html"})

    def post(self, name, /, *arguments, **data):
        return self.client.post(reverse(name, args=arguments), data, follow=True)

    def give_password(self, password=PASSWORD):
        return self.post("sign_in", username=self.user.username, password=password)

    def code(self):
        return f"{totp(self.key):06}"

    def scan(self, response):
        self.key = base64.b32decode(response.context["key"].replace(" ", ""))
        self.spare = self.post("set_up_authenticator", code=self.code()).context["codes"]
        return self

    def set_up(self, password=PASSWORD):
        return self.scan(self.give_password(password))

    def enters(self, code, password=PASSWORD):
        self.give_password(password)
        self.post("second_factor", code=code)
        return self.is_in

    @property
    def is_in(self):
        return self.client.get(reverse("time_left"), headers={"Accept": "*/*"}).status_code == 200


def link_in(text):
    return re.search(r"/password/[0-9a-f]{64}/", text)[0]


def choose(link, password=NEW):
    return Client().post(link, {"password": password, "again": password})


def test_a_password_alone_opens_nothing(clock):
    person = Person()
    assert "Set up your authenticator" in person.give_password().text
    assert not person.is_in
    assert "code is wrong" in person.post("set_up_authenticator", code="000000").text
    assert person.set_up().is_in
    clock.shift(MINUTE)
    person.give_password()
    assert not person.is_in
    # Nor can it replace the authenticator.
    assert person.client.get(reverse("set_up_authenticator")).url == reverse("sign_in")
    assert person.enters(person.code())


def test_only_the_demo_does_without_a_second_factor():
    accounts.claim_installation(simulated=True)
    person = Person()
    person.give_password()
    assert person.is_in
    assert Installation.is_simulated()


def test_each_code_works_once_and_not_for_long(clock):
    person = Person().set_up()
    assert not person.enters(person.code()), "it was used to set up"
    clock.shift(MINUTE)
    old = person.code()
    clock.shift(2 * MINUTE)
    assert not person.enters(old)
    assert person.enters(f" {person.spare[0].upper()} ")
    assert not person.enters(person.spare[0])
    assert not person.enters("１２３４５６")


def test_the_step_after_the_password_lapses(clock):
    person = Person().set_up()
    person.give_password()
    clock.shift(16 * MINUTE)
    assert "took too long" in person.post("second_factor", code=person.code()).text
    assert not person.is_in


def test_a_second_window_cannot_set_up_another_authenticator():
    person = Person()
    other = Person(person.user)
    other.key = base64.b32decode(other.give_password().context["key"].replace(" ", ""))
    person.set_up()
    other.post("set_up_authenticator", code=other.code())
    assert not other.is_in


def test_the_database_holds_no_key_and_no_recovery_code():
    person = Person().set_up()
    stored = f"{vars(fresh(person.user).sign_in)} {list(AuditEntry.objects.values())}"
    assert base64.b32encode(person.key).decode() not in stored
    assert person.key.hex() not in stored
    assert person.spare[0].replace("-", "") not in stored


def test_wrong_passwords_and_codes_lock_the_account_for_a_while(clock, smtp):
    person, administrator = Person().set_up(), make_user(is_administrator=True)
    for _ in range(3):
        person.give_password("wrong")
    assert not person.enters("000000")
    assert not person.enters("000000"), "the right password must not reset the count"
    clock.shift(14 * MINUTE)
    assert not person.enters(person.code())
    assert {m["To"] for m in smtp.deliver()} == {person.user.email, administrator.email}
    clock.shift(2 * MINUTE)
    assert person.enters(person.code())


def test_refusals_do_not_tell_which_usernames_exist():
    person = Person()
    for _ in range(5):
        wrong = person.give_password("wrong")
    locked, unknown = person.give_password(), person.post("sign_in", username="x", password="y")
    errors = [page.context["form"].errors for page in (wrong, locked, unknown)]
    assert errors[0] == errors[1] == errors[2] != {}


def test_wrong_passwords_at_signing_lock_the_account_and_end_the_session(clinic):
    visit = clinic.program(clinic.enrol()).visit
    person, before = Person(clinic.investigator).set_up(), Signature.objects.count()
    for password in ["wrong"] * 5:
        assert person.is_in
        page = person.post(
            "sign_off_visit", visit.public_id, password=password, version=visit.version
        )
    assert "Your account is locked, so nothing was signed" in page.text
    assert not person.is_in
    assert not person.enters(person.spare[0])
    assert Signature.objects.count() == before


def test_polling_does_not_keep_a_session_alive(clock):
    person = Person().set_up()
    clock.shift(19 * MINUTE)
    person.client.get("/")
    for _ in range(19):
        clock.shift(MINUTE)
        assert person.is_in
        person.client.get("/", headers={"HX-Request": "true"})
    clock.shift(MINUTE + 1)
    polled = person.client.get("/", headers={"HX-Request": "true"})
    assert polled.headers["HX-Redirect"].startswith(reverse("sign_in"))
    assert "after 20 minutes without activity" in person.client.get("/", follow=True).text
    assert AuditEntry.objects.latest("pk").action == "sign out"


def test_a_view_that_keeps_the_session_alive_outlasts_the_time_out(clock):
    person = Person().set_up()
    for _ in range(6):
        clock.shift(10 * MINUTE)
        request = RequestFactory().get("/")
        request.session = person.client.session
        idle.keep_alive(request)
        request.session.save()
    assert person.is_in


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/account/", "/account/"), ("//example.org/", "/"), ("sign_out", "/"), ("http://[", "/")],
)
def test_sign_in_leads_on_only_to_this_site(settings, wanted, reached):
    settings.SECOND_FACTOR_REQUIRED = False
    form = {"username": make_user().username.upper(), "password": PASSWORD}
    assert Client().post(reverse("sign_in", query={"next": wanted}), form).url == reached


def test_sign_ins_are_audited_and_a_stronger_hash_raises_no_alarm(settings):
    person = Person()
    stronger = "django.contrib.auth.hashers.ScryptPasswordHasher"
    settings.PASSWORD_HASHERS = [stronger, *settings.PASSWORD_HASHERS]
    person.give_password("wrong")
    person.set_up().post("sign_out")
    assert fresh(person.user).password.startswith("scrypt")
    logged = set(AuditEntry.objects.values_list("action", "reason"))
    assert {("sign in", "From 127.0.0.1"), ("sign out", "")} < logged
    assert ("check password", "Wrong password at sign-in") in logged
    assert verify(checkpoints=[]).ok


def test_an_invitation_comes_by_mail_and_a_scanner_cannot_use_it_up(smtp):
    administrator = signed_in(make_user(is_administrator=True))
    account = {"name": "New Colleague", "username": "new", "email": "new@example.org"}
    assert "/password/" not in administrator.post(reverse("invite"), account, follow=True).text
    (message,) = smtp.deliver()
    link, before = link_in(message.get_content()), AuditEntry.objects.count()
    assert Client().head(link).status_code == Client().get(link).status_code == 200
    assert AuditEntry.objects.count() == before
    assert "too short" in choose(link, "short").text
    assert choose(link).status_code == 302
    assert choose(link).status_code == 410
    assert Person(User.objects.get(username="new")).set_up(NEW).is_in


def test_without_mail_the_administrator_gets_a_link_that_expires(clock):
    administrator = signed_in(make_user(is_administrator=True))
    page = administrator.post(reverse("invite"), {"name": "New", "username": "new"})
    first = link_in(page.text)
    user = User.objects.get(username="new")
    second = link_in(administrator.post(reverse("password_link", args=[user.public_id])).text)
    assert [Client().get(link).status_code for link in (first, second)] == [410, 200]
    assert Client().get(second[:-2] + "é/").status_code == 410
    clock.shift(8 * 24 * 60 * MINUTE)
    assert choose(second).status_code == 410
    assert "Ask your administrator" in Client().get(reverse("forgot_password")).text


def test_a_reset_by_mail_ends_sessions_and_keeps_the_second_factor(smtp, clock):
    person = Person().set_up()
    for name in (person.user.email.upper(), person.user.username, "nobody"):
        page = Client().post(reverse("forgot_password"), {"name": name}, follow=True)
        assert "on its way" in page.text
    (message,) = smtp.deliver()
    assert person.is_in, "asking changes nothing"
    choose(link_in(message.get_content()))
    assert not person.is_in
    assert "Enter your code" in person.give_password(NEW).text
    assert person.enters(person.spare[0], NEW)


def test_an_administrator_unlocks_and_resets_a_second_factor():
    person, administrator = Person().set_up(), Person(is_administrator=True).set_up()
    for _ in range(5):
        Person(person.user).give_password("wrong")
    administrator.post("unlock_account", person.user.public_id)
    assert person.enters(person.spare[0])
    administrator.post("reset_second_factor", person.user.public_id, reason="Lost phone")
    assert not person.is_in
    old = person.spare[1]
    assert person.set_up().is_in
    assert not person.enters(old)


def test_a_sole_administrator_recovers_at_the_terminal():
    person, out = Person(is_administrator=True).set_up(), io.StringIO()
    with pytest.raises(CommandError, match=f"Administrators: {person.user.username}"):
        call_command("recover_account", "nobody", reason="Lost phone")
    call_command("recover_account", person.user.username, reason="Lost phone", stdout=out)
    assert not person.is_in
    assert "password is wrong" in person.give_password().text
    choose(link_in(out.getvalue()))
    assert person.set_up(NEW).is_in
    assert AuditEntry.objects.filter(action="recover account", reason="Lost phone").exists()


def edit(administrator, user, **changes):
    form = {"name": user.name, "reason": "Left", "version": fresh(user).version} | changes
    return administrator.post("edit_account", user.public_id, **form)


def test_a_deactivated_account_is_out_at_once_and_its_session_stays_dead():
    person, administrator = Person().set_up(), Person(is_administrator=True).set_up()
    kept = Client()
    kept.cookies.update(person.client.cookies)
    edit(administrator, person.user)
    assert not Person(person.user).enters(person.spare[0])
    edit(administrator, person.user, is_active="on")
    assert kept.get("/").status_code == 302


def test_the_last_administrator_stays_and_usernames_are_never_reused():
    administrator = Person(is_administrator=True, username="Öre").set_up()
    administrator.post("invite", name="Not yet in", username="next", is_administrator="on")
    assert "only administrator" in edit(administrator, administrator.user, is_active="on").text
    assert "has this username" in administrator.post("invite", name="N", username="öRE").text


def test_changes_to_ones_own_account_take_the_password(clock):
    person = Person().set_up()
    elsewhere = Person(person.user)
    assert elsewhere.enters(person.spare[0])
    for name in ("change_password", "change_address", "new_authenticator", "new_recovery_codes"):
        page = person.post(name, current="wrong", password=NEW, again=NEW, email="a@example.org")
        assert "nothing was changed" in page.text
    person.post("change_password", current=PASSWORD, password=NEW, again=NEW)
    assert (person.is_in, elsewhere.is_in) == (True, False)
    person.post("change_address", current=NEW, email="a@example.org")
    assert fresh(person.user).email == "a@example.org"
    codes = person.post("new_recovery_codes", current=NEW).context["codes"]
    assert not elsewhere.enters(person.spare[1], NEW)
    assert elsewhere.enters(codes[0], NEW)
    old_key = person.key
    assert person.scan(person.post("new_authenticator", current=NEW)).is_in
    clock.shift(MINUTE)
    assert not person.enters(f"{totp(old_key):06}", NEW)
    assert person.enters(person.code(), NEW)


def test_the_first_administrator_needs_the_code_from_the_terminal():
    form = {"name": "First", "username": "first", "password": NEW, "again": NEW}
    assert "not the set-up code" in Client().post(reverse("setup"), form | {"code": "x"}).text
    form["code"] = setup_code()
    assert "passwords differ" in Client().post(reverse("setup"), form | {"again": "x"}).text
    Client().post(reverse("setup"), form)
    Client().post(reverse("setup"), form | {"username": "second"})
    assert list(User.objects.values_list("username", "is_administrator")) == [("first", True)]
