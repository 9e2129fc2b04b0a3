"""The kit that every PDF is built with. All text is taken as text, never as markup. No Django."""

import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal
from xml.sax.saxutils import escape

from PIL import Image
from reportlab import platypus, rl_config
from reportlab.lib.colors import HexColor
from reportlab.lib.enums import TA_LEFT, TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.lib.utils import ImageReader, simpleSplit
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus.tableofcontents import TableOfContents

from clinic.fonts import BOLD, REGULAR, register_fonts, rendering

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK, MUTED, ACCENT = HexColor("#1b2430"), HexColor("#526070"), HexColor("#17507d")
RULE, TINT = HexColor("#c9d1da"), HexColor("#eef2f6")
WARNING_INK, WARNING_TINT = HexColor("#7a4100"), HexColor("#fdf1dc")
MARGIN = 20 * mm
CELL_PADDING = 5  # points, left and right
SHORT_TABLE = 10  # rows; a longer one may run over a page
SIMULATED = "Simulated data"

rl_config.useA85 = 0  # ASCII85 is encoded in pure Python and makes images a quarter larger


def _style(size: float, font: str = REGULAR, **more: Any) -> ParagraphStyle:
    defaults: dict[str, Any] = {"textColor": INK, "leading": size * 1.4, "bulletFontName": REGULAR}
    return ParagraphStyle("", fontName=font, fontSize=size, **defaults | more)


STYLES = {
    "title": _style(19, BOLD, textColor=ACCENT, leading=24, spaceAfter=4),
    "subtitle": _style(10.5, textColor=MUTED, spaceAfter=10),
    "heading1": _style(13.5, BOLD, textColor=ACCENT, spaceBefore=16, spaceAfter=6),
    "heading2": _style(10.5, BOLD, spaceBefore=12, spaceAfter=4),
    "body": _style(9.5, spaceAfter=6),
    "strong": _style(9.5, BOLD, spaceAfter=6),
    "large": _style(13, spaceAfter=8),
    "note": _style(8, textColor=MUTED, spaceAfter=8),
    "bullet": _style(9.5, leftIndent=13, bulletIndent=2, spaceAfter=4),
}


def _printable(value: object) -> str:
    text = unicodedata.normalize("NFC", "" if value is None else str(value))
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def _markup(value: object) -> str:
    return escape(_printable(value)).replace("\n", "<br/>")


def _text(value: object, style: ParagraphStyle) -> platypus.Paragraph:
    return platypus.Paragraph(_markup(value), style)


class _Heading(platypus.Paragraph):
    """A paragraph that the bookmarks and the contents point to."""

    entry: tuple[int, str, str] | None = None  # depth from 0, text, bookmark key


class _Picture(platypus.Flowable):
    """Unlike ReportLab's own, it keeps only the PNG: a long report's pixels fill gigabytes."""

    def __init__(self, png: bytes, width: float, height: float) -> None:
        super().__init__()
        across, down = Image.open(io.BytesIO(png)).size
        scale = min(width / across, height / down)
        self.png, self.width, self.height, self.hAlign = png, scale * across, scale * down, "CENTER"

    def draw(self) -> None:
        if not self.canv._doctemplate.drafting:  # type: ignore[attr-defined]
            pixels = ImageReader(Image.open(io.BytesIO(self.png)).convert("RGB"))
            self.canv.drawImage(pixels, 0, 0, self.width, self.height)


class _Table(platypus.LongTable):
    def split(self, width: float, height: float) -> list[platypus.Flowable]:
        """The rest starts a page. ReportLab would begin a tall row here, under a second header."""
        parts = super().split(width, height)
        return [parts[0], platypus.FrameBreak(), *parts[1:]] if len(parts) > 1 else parts


class _Pages(platypus.BaseDocTemplate):
    drafting = False  # whether this pass only finds the contents' page numbers

    def build(self, *story: Any, **options: Any) -> None:
        super().build(*story, **options)
        self.drafting = False

    def afterFlowable(self, flowable: platypus.Flowable) -> None:
        if isinstance(flowable, _Heading) and flowable.entry:
            depth, text, key = flowable.entry
            self.canv.bookmarkPage(key)
            self.canv.addOutlineEntry(_printable(text), key, depth, closed=True)
            self.notify("TOCEntry", (depth, _markup(text), self.page, key))


class _CountingCanvas(Canvas):
    """Every footer refers to the number of pages, which is known only at the end."""

    def save(self) -> None:
        self.beginForm("page_count", lowery=-5)
        self.setFont(REGULAR, 8)
        self.setFillColor(MUTED)
        self.drawString(0, 0, str(self.getPageNumber() - 1))
        self.endForm()
        super().save()


class Document:
    """An A4 document: add its parts in order, then call `render` once."""

    def __init__(
        self,
        title: str,
        subtitle: str = "",
        simulated: bool = False,
        *,
        footer: str = "",
        landscape: bool = False,
        language: str = "en",
    ) -> None:
        with rendering:
            register_fonts()
        self.title, self.simulated, self.footer = title, simulated, footer or title
        self.language = language
        self._page = A4[::-1] if landscape else A4
        self._width, self._height = (side - 2 * MARGIN for side in self._page)
        self._story: list[platypus.Flowable] = [_text(title, STYLES["title"])]
        self._figures = self._tables = self._chapters = self._headings = 0
        if subtitle:
            self._story.append(_text(subtitle, STYLES["subtitle"]))
        self._title_parts = len(self._story)

    @contextmanager
    def first_page(self, heading: str) -> Iterator[None]:
        """What is added here goes under the title, shrunk if need be to fit on that page.

        The contents follow it, and then all that was added before.
        """
        title, rest = self._story[: self._title_parts], self._story[self._title_parts :]
        self._story = []
        yield
        page, self._story = self._story, title
        self.heading(heading, room=0)
        self._story.append(platypus.KeepInFrame(0, 0, page, mode="shrink"))
        self.page_break()
        self.contents()
        self.page_break()
        self._story += rest

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """An exception takes back what was added here."""
        before = list(self._story), self._figures, self._tables
        try:
            yield
        except Exception:
            self._story, self._figures, self._tables = before
            raise

    def heading(self, text: str, level: Literal[1, 2] = 1, *, room: float = 35) -> None:
        """A bookmarked heading. It starts a new page unless `room` millimetres are left."""
        self._chapters += level == 1
        self._headings += 1
        heading = _Heading(_markup(text), STYLES[f"heading{level}"])
        heading.entry = (level - 1 if self._chapters else 0, text, f"part{self._headings}")
        self._story += [platypus.CondPageBreak(room * mm), heading]

    def contents(self) -> None:
        """A list of every heading, with its page, at this point."""
        contents = TableOfContents(dotsMinLevel=0)
        contents.levelStyles = [_style(9.5), _style(8.5, leftIndent=14)]
        self._story += [_text("Contents", STYLES["heading1"]), contents]

    def paragraph(
        self,
        text: str,
        style: Literal["body", "strong", "large", "note"] = "body",
        *,
        lead: str = "",
    ) -> None:
        """`lead` comes first, in bold."""
        opening = f"<b>{_markup(lead)}</b> " if lead else ""
        self._story.append(platypus.Paragraph(opening + _markup(text), STYLES[style]))

    def bullets(self, items: Iterable[str]) -> None:
        self._story += [platypus.Paragraph(_markup(item), STYLES["bullet"], "•") for item in items]

    def notice(self, text: str) -> None:
        """A paragraph in a tinted box, for what the reader must not miss."""
        look = [
            ("BACKGROUND", (0, 0), (-1, -1), WARNING_TINT),
            ("LINEBEFORE", (0, 0), (0, -1), 2, WARNING_INK),
        ]
        self._add_table([[_text(text, STYLES["body"])]], [self._width], look, padding=7)

    def facts(self, facts: Mapping[str, object]) -> None:
        """Labels and their values, one pair a line."""
        label, value = _style(8.5, textColor=MUTED), _style(8.5)
        rows = [[_text(name, label), _text(fact, value)] for name, fact in facts.items()]
        if rows:
            self._add_table(rows, [0.27 * self._width, 0.73 * self._width], [], padding=2)

    def table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        *,
        caption: str = "",
        widths: Sequence[float] | None = None,
        right: Collection[int] = (),
        shaded: Collection[int] = (),
        titles: Collection[int] = (),
        grid: bool = False,
        size: float = 8.5,
    ) -> None:
        """A table whose cells wrap and whose header repeats on each page.

        `widths` are relative, and follow the text by default. `right` lists the columns to align
        right, `shaded` the rows to tint and `titles` those whose first cell heads the rows below,
        all from 0. `size` is in points. A table with a caption is numbered.
        """
        body = [[_printable(cell) for cell in row] for row in rows]
        aligned = [TA_RIGHT if i in right else TA_LEFT for i in range(len(header))]
        plain = [_style(size, alignment=side) for side in aligned]
        bold = [_style(size, BOLD, alignment=side) for side in aligned]
        cells = [
            [_text(cell, style) for cell, style in zip(row, styles, strict=True)]
            for row, styles in [
                (header, bold),
                *((row, bold if i in titles else plain) for i, row in enumerate(body)),
            ]
        ]
        look = [
            ("GRID" if grid else "LINEBELOW", (0, 0), (-1, -1), 0.4, RULE),
            ("LINEBELOW", (0, 0), (-1, 0), 0.8, ACCENT),
            ("VALIGN", (0, 0), (-1, 0), "BOTTOM"),
            *(("BACKGROUND", (0, row), (-1, row), TINT) for row in [0, *(i + 1 for i in shaded)]),
            *(("SPAN", (0, i + 1), (-1, i + 1)) for i in titles),
            *(("NOSPLIT", (0, i + 1), (-1, i + 2)) for i in titles),
        ]
        shares = widths or self._fitting_widths(header, body, size)
        points = [self._width * share / sum(shares) for share in shares]
        self._add_table(cells, points, look, padding=3.5, header_rows=1)
        if caption:
            self._tables += 1
            parts = [self._caption(f"Table {self._tables}.", caption), self._story.pop()]
            if len(body) <= SHORT_TABLE:
                self._add_whole(parts)
            else:
                self._story += [platypus.CondPageBreak(40 * mm), *parts]

    def figure(self, image: "bytes | Figure", caption: str = "", *, width: float = 1.0) -> None:
        """A PNG or a matplotlib figure, `width` of the text wide; numbered if it has a caption."""
        if not isinstance(image, bytes):
            from clinic.figures import png_of  # matplotlib is slow to import

            image = png_of(image)
        parts: list[platypus.Flowable] = [
            platypus.Spacer(0, 5),
            _Picture(image, width * self._width, 0.8 * self._height),
            platypus.Spacer(0, 4),
        ]
        if caption:
            self._figures += 1
            parts.append(self._caption(f"Figure {self._figures}.", caption))
        self._add_whole(parts)

    def page_break(self) -> None:
        self._story.append(platypus.PageBreakIfNotEmpty())

    def render(self) -> bytes:
        """The PDF. The same parts give the same bytes."""
        output = io.BytesIO()
        frame = platypus.Frame(MARGIN, MARGIN, self._width, self._height, 0, 0, 0, 0)
        pages = _Pages(
            output,
            pagesize=self._page,
            pageTemplates=[platypus.PageTemplate(frames=[frame], onPage=self._decorate)],
            title=_printable(self.title),
            author="",
            subject=SIMULATED if self.simulated else "",
            creator="trialtune",
            lang=self.language,
            initialFontName=REGULAR,
            invariant=True,
        )
        pages.drafting = bool(self._headings) and any(part.isIndexing() for part in self._story)
        with rendering:
            pages.multiBuild(self._story, canvasmaker=_CountingCanvas)
        return output.getvalue()

    def _add_whole(self, parts: list[platypus.Flowable]) -> None:
        """On one page, together with the heading and paragraphs that lead up to them."""
        for start in range(len(self._story) - 1, max(len(self._story) - 7, 0), -1):
            part = self._story[start]
            if not isinstance(part, platypus.Paragraph | platypus.CondPageBreak):
                break
            if isinstance(part, _Heading):
                parts = [*self._story[start:], *parts]
                del self._story[start:]
        self._story.append(
            platypus.KeepTogether([p for p in parts if not isinstance(p, platypus.CondPageBreak)])
        )

    def _caption(self, number: str, text: str) -> platypus.Paragraph:
        return platypus.Paragraph(f"<b>{number}</b> {_markup(text)}", STYLES["note"])

    def _add_table(
        self,
        cells: list[list[platypus.Paragraph]],
        widths: list[float],
        look: list[Any],
        padding: float,
        header_rows: int = 0,
    ) -> None:
        whole = ((0, 0), (-1, -1))
        base = [
            ("FONTNAME", *whole, REGULAR),
            ("VALIGN", *whole, "TOP"),
            *((f"{side}PADDING", *whole, padding) for side in ("TOP", "BOTTOM")),
            *((f"{side}PADDING", *whole, CELL_PADDING) for side in ("LEFT", "RIGHT")),
        ]
        table = _Table(
            cells, widths, style=base + look, repeatRows=header_rows, splitInRow=1, spaceAfter=10
        )
        self._story.append(table)

    def _fitting_widths(
        self, header: Sequence[str], body: list[list[str]], size: float
    ) -> list[float]:
        """Room for each column's longest word, and the rest to the columns that would wrap."""

        def widest(texts: Iterable[str], font: str) -> float:
            widths = (pdfmetrics.stringWidth(text, font, size) for text in texts)
            return max(widths, default=0) + 2 * CELL_PADDING + 1

        least, most = [], []
        for name, *cells in zip(header, *body, strict=True):
            words = max(widest(name.split(), BOLD), widest(" ".join(cells).split(), REGULAR))
            lines = widest("\n".join(cells).splitlines(), REGULAR)
            least.append(min(words, self._width / 3))
            most.append(min(max(words, lines), self._width))
        spare, wanted = self._width - sum(least), sum(most) - sum(least)
        share = min(max(spare / wanted, 0), 1) if wanted else 0
        return [low + share * (high - low) for low, high in zip(least, most, strict=True)]

    def _decorate(self, canvas: Canvas, _pages: platypus.BaseDocTemplate) -> None:
        right, top = self._page[0] - MARGIN, self._page[1]
        canvas.saveState()
        if self.simulated:
            canvas.setFillColor(WARNING_TINT)
            canvas.rect(MARGIN, top - 15 * mm, self._width, 6 * mm, stroke=0, fill=1)
            canvas.setFillColor(WARNING_INK)
            canvas.setFont(BOLD, 8.5)
            canvas.drawCentredString(self._page[0] / 2, top - 13 * mm, SIMULATED)
        canvas.setStrokeColor(RULE)
        canvas.setLineWidth(0.4)
        canvas.line(MARGIN, 16 * mm, right, 16 * mm)
        canvas.setFillColor(MUTED)
        canvas.setFont(REGULAR, 8)
        lines = simpleSplit(_printable(self.footer), REGULAR, 8, self._width - 35 * mm)
        canvas.drawString(MARGIN, 12 * mm, "".join(lines[:1]) + ("…" if lines[1:] else ""))
        page = "Page {} of " if self.language.startswith("en") else "{} / "
        canvas.drawRightString(right - 5 * mm, 12 * mm, page.format(canvas.getPageNumber()))
        canvas.translate(right - 5 * mm, 12 * mm)
        canvas.doForm("page_count")
        canvas.restoreState()
