from reports.actions import request_report
from tests.access import ANALYSTS, Page
from tests.builders import run_jobs


def pages(world):
    request_report(actor=world.investigator, study=world.study, participant=world.participant)
    run_jobs()
    report = world.study.reports.get(participant=world.participant)

    yield Page("reports", ANALYSTS, (world.study,))
    for name in ("report_pdf", "report_tables", "repeat_report"):
        yield Page(name, ANALYSTS, (report,))
