import io
import subprocess
import sys

import pytest
from matplotlib.figure import Figure
from pypdf import PdfReader

from clinic.pdf import Document


def reader(document):
    return PdfReader(io.BytesIO(document.render()))


def pages(document):
    return [" ".join(page.extract_text().split()) for page in reader(document).pages]


def long_table(**options):
    document = Document("Sheet", **options)
    document.table(["Slot", "Program"], [[n, f"entry-{n}-"] for n in range(120)])
    return document


@pytest.mark.parametrize("text", ["<b>x</b> &amp; <img src='y'/> <", "Żółć Ωμέγα Жанна 250 µs"])
def test_text_is_printed_as_written_wherever_it_stands(text):
    document = Document(text, text, footer="Footer")
    document.contents()
    document.heading(text)
    document.paragraph(text)
    document.bullets([text])
    document.notice(text)
    document.facts({"Label": text})
    document.table([text], [[text]], caption=text)
    document.figure(Figure((2, 1)), text, width=0.3)
    assert " ".join(pages(document)).count(text) == 12


def test_a_long_table_repeats_its_header_and_loses_no_row():
    texts = pages(long_table())
    assert len(texts) > 1
    assert all("Slot Program" in text for text in texts)
    assert all(f"entry-{n}-" in " ".join(texts) for n in range(120))


def test_a_cell_taller_than_a_page_runs_on():
    document = Document("Notes")
    document.table(["Day", "Note"], [[1, "word " * 3000 + "w" * 400 + " end"]])
    text = " ".join(pages(document))
    assert text.count("word") == 3000
    assert " end" in text


def test_every_page_has_its_number_and_the_total():
    texts = pages(long_table())
    assert all(f"Page {n} of {len(texts)}" in text for n, text in enumerate(texts, 1))


@pytest.mark.parametrize("simulated", [True, False])
def test_every_page_says_whether_the_data_are_simulated(simulated):
    texts = pages(long_table(simulated=simulated, landscape=True))
    assert {"Simulated data" in text for text in texts} == {simulated}


def test_bookmarks_lead_to_their_headings():
    document = Document("Report")
    document.heading("First")
    document.page_break()
    document.heading("Within", 2)
    document.page_break()
    document.heading("Second")
    pdf = reader(document)
    first, [within], second = pdf.outline
    found = [
        (mark.title, pdf.get_destination_page_number(mark)) for mark in (first, within, second)
    ]
    assert found == [("First", 0), ("Within", 1), ("Second", 2)]


def test_figures_are_numbered_and_keep_their_headings():
    png = io.BytesIO()
    Figure((4, 3)).savefig(png, format="png")
    document = Document("Report")
    for name in ("One", "Two"):
        document.heading(name)
        document.figure(png.getvalue(), "A map.")
    first, second = pages(document)
    assert "One Figure 1. A map." in first
    assert "Two Figure 2. A map." in second


def test_the_same_parts_give_the_same_bytes():
    assert long_table().render() == long_table().render()


def test_what_the_web_process_imports_stays_light():
    script = (
        "import sys, clinic.pdf, clinic.tables, optimizer.maps;"
        "clinic.pdf.Document('x').render();"
        "print(*{'torch', 'pandas', 'django', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_a_row_taller_than_a_page_brings_no_second_header_onto_one():
    document = Document("Trail")
    tall = "\n".join(f"line{n}" for n in range(150))
    document.table(["Heading"], [["short"], [tall], ["short"], [tall]])
    pages = [page.extract_text() for page in PdfReader(io.BytesIO(document.render())).pages]
    assert {page.count("Heading") for page in pages} == {1}
    assert "".join(pages).count("line") == 300
