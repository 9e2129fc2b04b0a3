import re
from pathlib import Path

from django.utils.text import slugify

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def test_every_link_in_the_manual_leads_to_a_file_and_heading():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            text = target.read_text() if anchor and target.exists() else ""
            headings = map(slugify, re.findall(r"^#+ (.*)", text, re.MULTILINE))
            if not target.exists() or (anchor and anchor not in headings):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert PAGES
    assert not broken
