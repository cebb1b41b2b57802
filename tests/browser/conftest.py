import os
from functools import partial

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from benchmarks.trial.server import Server
from tests.browser.windows import chromium, window

PASSWORD = "inter-area 0.37 Hz"


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield chromium(playwright)


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "--no-demo") as server:
        yield server


@pytest.fixture(scope="package")
def open_page(browser, server):
    return partial(window, browser, server.url)


@pytest.fixture(scope="package")
def signed_in(open_page, server):
    with open_page() as page:
        page.goto(server.first_link)
        page.get_by_label("New password", exact=True).fill(PASSWORD)
        page.get_by_label("New password confirmation").fill(PASSWORD)
        page.get_by_role("button", name="Save and sign in").click()
        expect(page.get_by_role("heading", name="Projects")).to_be_visible()
        return page.context.storage_state()


@pytest.fixture
def page(open_page, signed_in):
    with open_page(storage_state=signed_in) as page:
        yield page


@pytest.fixture
def check_page(request):
    """Asserts that axe finds nothing serious, in light and dark. OSCWEB_SCREENSHOTS names a folder for pictures."""
    taken = []

    def check(page):
        taken.append(page.url)
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            expect(page.locator("html")).to_have_attribute("data-bs-theme", scheme)
            found = Axe().run(page).response["violations"]
            serious = [item for item in found if item["impact"] in ("serious", "critical")]
            assert [(item["id"], item["nodes"][0]["html"]) for item in serious] == [], f"{page.url} in {scheme}"
            if folder := os.environ.get("OSCWEB_SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{request.node.name}-{len(taken)}-{scheme}.png", full_page=True)

    return check
