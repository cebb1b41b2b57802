"""Browsers, and windows in them that must stay free of errors."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

TIMEOUT_MS = 120_000

expect.set_options(timeout=TIMEOUT_MS)


def chromium(playwright):
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    return playwright.chromium.launch(executable_path=path or pytest.skip("Chromium is not on the PATH"))


@contextmanager
def window(browser, url, tolerated=(), **options):
    """It may make no request to another host, and log no error but those that the `tolerated` patterns find."""
    context = browser.new_context(base_url=url, viewport={"width": 1280, "height": 800}, **options)
    context.set_default_timeout(TIMEOUT_MS)
    problems = []
    own = (f"{url}/", "data:", "blob:", "file:")
    context.on("console", lambda message: message.type == "error" and problems.append(message.text))
    context.on("weberror", lambda event: problems.append(str(event.error)))
    context.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
    yield context.new_page()
    context.close()
    problems = [text for text in problems if not any(re.search(pattern, text) for pattern in tolerated)]
    assert not problems, problems
