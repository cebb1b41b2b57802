"""Browsers, and windows in them that must stay free of errors."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

TIMEOUT_MS = 120_000
# Pages of one server share a process, and so the scripts that it has compiled. None lives to repay an optimizer.
THRIFTY = ["--process-per-site", "--js-flags=--no-opt --no-maglev", "--disable-gpu"]

expect.set_options(timeout=TIMEOUT_MS)


def chromium(playwright):
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    return playwright.chromium.launch(executable_path=path or pytest.skip("Chromium is not on the PATH"), args=THRIFTY)


def profile(browser, url):
    """One person's cookies and caches. A tab stays open on the server, which keeps their process."""
    context = browser.new_context(base_url=url, viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
    context.set_default_timeout(TIMEOUT_MS)
    context.new_page().goto("/static/logo.svg")
    return context


@contextmanager
def window(context, tolerated=()):
    """It may make no request to another host, and log no error but those that the `tolerated` patterns find."""
    own = (context.pages[0].url.partition("static/")[0], "data:", "blob:", "file:")
    page, problems = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
    yield page
    page.close()
    context.set_offline(False)
    problems = [text for text in problems if not any(re.search(pattern, text) for pattern in tolerated)]
    assert not problems, problems
