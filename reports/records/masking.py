"""Taking what identifies anyone in the study out of text that staff typed."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any

from clinic import audit
from clinic.models import AuditEntry, Consent, Identity, Membership, Participant, Study, User

MASK = "[masked]"
STROKED = str.maketrans("łŁøØđĐı", "lLoOdDi")  # Unicode does not take these apart
# E-mail addresses, then runs of digits as long as a phone number, a record number or a date.
CONTACTS = r"[\w.+-]{1,64}@[\w.-]+\w|[+(]?\d(?:[ ()./-]{0,2}\d){6,}"
TELLING = 4  # characters, below which someone else's identifier is more likely a plain number

Mask = Callable[[int, str], str]  # from a participant's id and a text about them


def masker(study: Study, cutoff: int, covered: Collection[int]) -> Mask:
    """For a report on the participants `covered`. It reads nothing until it meets a text."""

    @cache
    def identities() -> tuple[dict[int, list[str]], list[str], list[str]]:
        everyone = audit.as_of(Participant, cutoff, study)
        names, numbers = _identities(study, everyone)
        team = {each.user_id for each in audit.as_of(Membership, cutoff, study).values()}
        whole = [name for own in names.values() for name in own]
        whole += (held["name"] for held in _versions(User, row__in=team))
        anyone = [name for name in whole if len(_words([name])) > 1]
        anyone += [each for own in numbers.values() for each in own if len(each) >= TELLING]
        codes = (each.code for pk, each in everyone.items() if pk not in covered)
        anyone += [code for code in codes if not code.isdigit()]
        return {pk: _words(names[pk]) + numbers[pk] for pk in everyone}, anyone, _words(whole)

    def mask(participant: int, text: str) -> str:
        if not text:
            return text
        own, anyone, words = identities()
        return masked(text, own[participant] + anyone, words)

    return mask


def _versions(model: type[User | Identity], **where: object) -> list[dict[str, Any]]:
    """Every one, earlier or later than the cut-off: a text can use a name that was corrected."""
    entries = AuditEntry.objects.filter(table=model._meta.label_lower, **where)
    return [json.loads(text) for text in entries.values_list("snapshot", flat=True)]


def _identities(
    study: Study, ids: Collection[int]
) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    names: dict[int, list[str]] = {pk: [] for pk in ids}
    numbers: dict[int, list[str]] = {pk: [] for pk in ids}
    for held in _versions(Identity, study_id=study.pk, participant_id__in=ids):
        each = audit.revived(Identity, held)
        names[each.participant_id].append(each.name)
        numbers[each.participant_id] += map(str, (each.phone, *each.identifiers.values()))
    consents = Consent.objects.filter(participant__in=ids)
    for pk, name in consents.values_list("participant", "signed_name"):
        names[pk].append(name)
    return names, numbers


def _words(names: Iterable[str]) -> list[str]:
    return [word for name in names for word in re.findall(r"\w{2,}", _plain(name))]


def masked(text: str, known: Iterable[str], if_capital: Iterable[str] = ()) -> str:
    """Whole words, whatever their case and accents.

    Those of `if_capital` stay where they start in lower case, so that one Mr Burns in a study does
    not hide everyone's burns.
    """
    text = unicodedata.normalize("NFC", text)
    folded = (plain := _plain(text)).casefold()

    def any_of(words: Iterable[str]) -> str:
        plains = (_plain(word) for word in set(words) if word)
        found = (word for word in plains if word.casefold() in folded)
        longest = sorted(found, key=len, reverse=True)
        return rf"(?<!\w)(?:{'|'.join(map(re.escape, longest)) or '(?!)'})(?!\w)"

    pattern = f"{CONTACTS}|{any_of(known)}|(?P<other>{any_of(if_capital)})"
    for match in reversed(list(re.finditer(pattern, plain, re.IGNORECASE))):
        if not (match["other"] and match["other"][0].islower()):
            text = text[: match.start()] + MASK + text[match.end() :]
    return re.sub(rf"({re.escape(MASK)})(\W{{1,2}}\1)+", MASK, text)


def _plain(text: str) -> str:
    """Without accents, letter for letter."""
    letters = unicodedata.normalize("NFC", text)
    return "".join(unicodedata.normalize("NFD", letter)[0] for letter in letters).translate(STROKED)
