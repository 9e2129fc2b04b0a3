"""A site's way to another language, with every Latin letter turned into a Cyrillic one."""

import re
import runpy
import shutil

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from clinic.web import url as url_of
from surveys.tasks import queue_reminders
from tests.builders import answer, pdf_text, signed_in
from tests.surveys.phone import started, visit
from trialtune.settings import environment, web

needs_gettext = pytest.mark.skipif(not shutil.which("xgettext"), reason="gettext is not on PATH")
ENTRY = re.compile(r'^msgid ((?:".*"\n)+)msgstr ""\n(?!")', re.MULTILINE)
KEPT_OR_LETTER = re.compile(r"(%(?:\(\w+\))?[sdg]|\\.|^\"l j F\"$)|[A-Za-z]")


def masked(entry):
    words = KEPT_OR_LETTER.sub(lambda found: found[1] or "ж", entry[1])
    return f"msgid {entry[1]}msgstr {words}"


@pytest.fixture
def add_language(settings, tmp_path, monkeypatch, db):
    monkeypatch.setattr(environment, "DATA_DIR", tmp_path)
    settings.LOCALE_PATHS = [tmp_path / "locale"]

    def restart():
        settings.LANGUAGES = runpy.run_path(web.__file__)["LANGUAGES"]
        return [code for code, _ in settings.LANGUAGES]

    def add(code, translate=masked):
        call_command("translate", code)
        assert restart() == ["en-gb"]  # not until someone has translated it
        (catalogue,) = tmp_path.rglob("django.po")
        catalogue.write_text(ENTRY.sub(translate, catalogue.read_text("utf-8")), "utf-8")
        call_command("translate", code)
        return restart()

    return add


@needs_gettext
def test_no_english_is_left_on_their_pages_or_in_their_mail(clinic, clock, add_language, smtp):
    own = {"question": 'Was "it" 50% less?', "emergency_instructions": "Sit up.\r\nThen call."}
    clinic.amend("survey", allow_ties=True, **own)
    who, url = started(clinic, email="one@example.org")
    answer(who)
    clock.shift(32 * 3600)
    assert add_language("uk") == ["en-gb", "uk"]

    phone = Client(headers={"Accept-Language": "uk-UA,en;q=0.5"})
    question = visit(url, phone)
    assert '<html lang="uk">' in question.html
    visit(url + "reminders/", phone).tap("жжжж$")
    queue_reminders()
    texts = [mail["Subject"] + mail.get_content() for mail in smtp.deliver()]
    assert texts
    texts += [question.text, question.tap("жжж, ", answer="").text, question.tap("жжж, ").text]
    for page in ("day/2027-03-02/more/", "problem/", "problem/?sent", "calendar/", "../", "../x/"):
        texts.append(
            visit(url.rsplit("/", 2)[0] + page[2:] if ".." in page else url + page, phone).text
        )
    desk = signed_in(clinic.investigator)
    printed = desk.get(url_of("calendar_pdf", who.program_sets.get())).getvalue()
    assert "жж" in pdf_text(printed)
    texts.append(pdf_text(printed).replace(who.code, "").partition("http")[0])
    texts += re.findall("SUMMARY:(.*)", phone.get(url + "calendar.ics").getvalue().decode())
    assert set(re.findall(r"[A-Za-z]+", re.sub(r"http\S+", "", " ".join(texts)))) == {"mA", "PHQ"}

    assert "Today: program" in visit(url).text
    desk.defaults["HTTP_ACCEPT_LANGUAGE"] = "uk"
    assert "Tue 2 Mar 2027" in visit(f"/participants/{who.public_id}/answers/", desk).text


@needs_gettext
def test_a_calendar_is_printed_in_english_where_the_font_lacks_the_letters(clinic, add_language):
    _, url = started(clinic)
    add_language("ja", lambda entry: masked(entry).replace("ж", "日"))
    phone = Client(headers={"Accept-Language": "ja"})
    assert "Your calendar" in pdf_text(phone.get(url + "calendar.pdf").getvalue())


@needs_gettext
def test_a_regional_language_is_found_by_its_browser_code(add_language):
    assert add_language("pt_BR") == ["en-gb", "pt-br"]
    assert "жжжж" in visit("/p/", Client(headers={"Accept-Language": "pt-BR"})).text


@needs_gettext
def test_a_translation_that_loses_a_programs_number_is_not_compiled(add_language, tmp_path):
    with pytest.raises(CommandError, match=r"django\.po:.*format specification"):
        add_language("es", lambda entry: masked(entry).replace("ж, %(a)s", "ж,"))
    assert not list(tmp_path.rglob("django.mo"))


def test_what_is_no_language_code_is_refused():
    with pytest.raises(CommandError, match="not a language code"):
        call_command("translate", "Spanish (Mexico)")
