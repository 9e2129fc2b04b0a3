"""The typeface of every PDF. No Django."""

import threading
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import cast

from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

REGULAR, BOLD = "DejaVuSans", "DejaVuSans-Bold"
rendering = threading.Lock()  # ReportLab's font objects keep one read position for all threads


@cache
def register_fonts() -> None:
    """Helvetica has no Polish, Greek or Cyrillic letters; the fonts that matplotlib ships do."""
    # Found without importing matplotlib, which would add 17 MB to the web process.
    fonts = Path(str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")))
    for name in (REGULAR, BOLD):
        pdfmetrics.registerFont(TTFont(name, fonts / f"{name}.ttf"))
    pdfmetrics.registerFontFamily(REGULAR, REGULAR, BOLD, REGULAR, BOLD)


def has_letters_for(text: str) -> bool:
    with rendering:
        register_fonts()
    font = cast(TTFont, pdfmetrics.getFont(REGULAR))
    return set(map(ord, text)) <= font.face.charToGlyph.keys()
