"""One real server, with its workers, for all the tests here."""

import os

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect, sync_playwright

from benchmarks.trial.server import Server
from tests.browser.windows import chromium, profile, window

PASSWORD = "inter-area 0.37 Hz"
SERIOUS_FINDINGS = """async (options) => {
  const { violations } = await axe.run({ reporter: "no-passes", selectors: false, preload: false, ...options });
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  return serious.map(({ id, nodes }) => [id, nodes[0].html]);
}"""
# The only rules whose findings depend on the colours.
COLOUR_RULES = ["color-contrast", "link-in-text-block"]


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield chromium(playwright)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "--no-demo") as server:
        yield server


@pytest.fixture(scope="package")
def signed_in(browser, server):
    with window(context := profile(browser, server.url)) as page:
        page.goto(server.first_link)
        page.get_by_label("New password", exact=True).fill(PASSWORD)
        page.get_by_label("New password confirmation").fill(PASSWORD)
        page.get_by_role("button", name="Save and sign in").click()
        expect(page.get_by_role("heading", name="Projects")).to_be_visible()
    return context


@pytest.fixture
def page(signed_in):
    with window(signed_in) as page:
        yield page


@pytest.fixture
def check_page(request):
    """Asserts that axe finds nothing serious, in light and dark. OSCWEB_SCREENSHOTS names a folder for pictures."""
    taken = []

    def check(page):
        taken.append(page.url)
        page.evaluate(AXE_SCRIPT)
        # It begins in the present colours and stays in the others, since each change redraws every figure.
        is_dark = page.locator("html").get_attribute("data-bs-theme") == "dark"
        schemes = ("dark", "light") if is_dark else ("light", "dark")
        for scheme, options in zip(schemes, ({}, {"runOnly": COLOUR_RULES}), strict=True):
            page.emulate_media(color_scheme=scheme)
            expect(page.locator("html")).to_have_attribute("data-bs-theme", scheme)
            assert page.evaluate(SERIOUS_FINDINGS, options) == [], f"{page.url} in {scheme}"
            if folder := os.environ.get("OSCWEB_SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{request.node.name}-{len(taken)}-{scheme}.png", full_page=True)

    return check
