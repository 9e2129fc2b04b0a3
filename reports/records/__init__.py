"""From the records at a cut-off to the plain data that a report is written from."""
