"""The empty file to fill in for each kind of import."""

import csv
import io

import xlsxwriter

from clinic.tables import as_text
from trialtune.exchange.plan import Plan


def blank_csv(plan: Plan) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(as_text(field.key) for field in plan.fields())
    return text.getvalue().encode("utf-8-sig")


def blank_xlsx(plan: Plan) -> bytes:
    """Codes are formatted as text, so that 007 keeps its zeros, and choices have their lists."""
    file, fields = io.BytesIO(), plan.fields()
    with xlsxwriter.Workbook(file, {"in_memory": True, "strings_to_formulas": False}) as book:
        sheet, guide = book.add_worksheet(plan.key[:31]), book.add_worksheet("How to fill it in")
        bold, wrapped = book.add_format({"bold": True}), book.add_format({"text_wrap": True})
        styles = {"text": "@", "choice": "@", "date": "yyyy-mm-dd"}
        sheet.freeze_panes(1, 0)
        guide.write_row(0, 0, ("Column", "Meaning", "Needed", "Holds"), bold)
        guide.set_column(0, 1, 32)
        guide.set_column(3, 3, 70, wrapped)
        for place, field in enumerate(fields):
            style = book.add_format({"num_format": styles.get(field.kind, "General")})
            sheet.set_column(place, place, max(len(field.key) + 3, 12), style)
            sheet.write_string(0, place, field.key, bold)
            listed = ",".join(field.choices)
            # Excel's list is one short text with commas.
            if 0 < len(listed) < 255 and listed.split(",") == list(field.choices):
                rule = {"validate": "list", "source": list(field.choices)}
                sheet.data_validation(1, place, 200_000, place, rule)
            needed = "yes" if field.required else ""
            guide.write_row(place + 1, 0, (field.key, field.label, needed, field.holds))
    return file.getvalue()


BLANKS = {"csv": blank_csv, "xlsx": blank_xlsx}
