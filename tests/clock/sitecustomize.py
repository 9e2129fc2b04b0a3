"""Loaded into a test server's processes, so that a test can move their date on."""

import os
from datetime import timedelta
from pathlib import Path

import waitress.task
from django.utils import http, timezone

_real_now = timezone.now
timezone.now = lambda: (
    _real_now() + timedelta(float(Path(os.environ["TEST_CLOCK_FILE"]).read_text()))
)
waitress.task.build_http_date = lambda _: http.http_date(timezone.now().timestamp())
