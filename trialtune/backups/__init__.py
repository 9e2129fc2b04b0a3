"""One file that holds an installation, whichever database it ran on.

It is a ZIP archive: `manifest.json`, `tables/NAME.jsonl` with one row a line, and `files/`.
"""
