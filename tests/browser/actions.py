"""What a user does on many pages."""

from playwright.sync_api import expect


def drawn(page):
    """Waits until every figure is drawn, and none shows an error."""
    for figure in page.locator("figure:visible").all():
        figure.scroll_into_view_if_needed()
    expect(page.locator(".chart-plot:empty:visible")).to_have_count(0)
    expect(page.locator(".chart-message")).to_have_count(0)


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value
