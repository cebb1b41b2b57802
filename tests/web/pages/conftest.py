"""A browser on a server in this process. It has no worker, so a run ends just when a test calls `work`."""

import re

import pytest
from django.conf import settings
from django.core.files.base import ContentFile
from playwright.sync_api import sync_playwright

from oscweb.library.uploads import add_uploads
from tests.browser.windows import chromium, profile, window
from tests.pmu import pmu_csv
from tests.web.working import work


@pytest.fixture(scope="package")
def browser():
    # Playwright keeps an event loop running, which Django would take for asynchronous code.
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield chromium(playwright)


@pytest.fixture(scope="package")
def context(browser, live_server):
    return profile(browser, live_server.url)


@pytest.fixture
def sign_in(client, live_server):
    def sign_in(page, user):
        client.logout()
        client.force_login(user)
        session = client.cookies[settings.SESSION_COOKIE_NAME]
        page.context.add_cookies([{"name": session.key, "value": session.value, "url": live_server.url}])

    return sign_in


@pytest.fixture
def tolerated():
    """Patterns of the errors that a test causes on purpose."""
    return []


class Network:
    """Lets requests through, unless it is told to drop them or to hold those that post."""

    def __init__(self):
        self.down, self.held = False, None

    def carry(self, route):
        if self.down:
            route.abort()
        elif self.held is not None and route.request.method == "POST":
            self.held.append(route)
        else:
            route.continue_()


@pytest.fixture
def network(page, tolerated):
    tolerated += ["ERR_FAILED", "^htmx:(sendError|afterRequest)"]
    network = Network()
    page.route(re.compile("^(?!.*/static/)"), lambda route: network.carry(route))
    return network


@pytest.fixture
def page(context, sign_in, owner, tolerated):
    with window(context, tolerated) as page:
        sign_in(page, owner)
        yield page


@pytest.fixture
def uploaded(project, owner):
    def upload(name, content, **choices):
        (made,), _ = add_uploads(project, owner, [ContentFile(content, name)], **choices)
        work()
        return made.recordings.get()

    return upload


@pytest.fixture
def recording(uploaded):
    return uploaded("forced.csv", pmu_csv())
