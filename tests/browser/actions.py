"""What a user does on many pages."""

import re

from playwright.sync_api import expect


def new_project(page, name):
    page.goto("/")
    page.get_by_role("link", name="New project").click()
    page.get_by_label("Name").fill(name)
    page.get_by_role("button", name="Create project").click()
    expect(page.get_by_text("No recordings yet")).to_be_visible()
    return int(re.search(r"/projects/(\d+)/", page.url)[1])


def go_to(page, section):
    page.get_by_role("navigation", name="Project").get_by_role("link", name=section).click()


def drawn(page):
    """Waits until every figure is drawn, and none shows an error."""
    page.wait_for_load_state()
    for figure in page.locator("figure.chart:visible").all():
        figure.scroll_into_view_if_needed()
        expect(figure.locator(".chart-plot:empty:visible")).to_have_count(0)
    expect(page.locator(".chart-message")).to_have_count(0)


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value


def drop(page, *paths):
    """Drops files or folders on the page, as from a file manager."""
    page.wait_for_load_state()
    devtools = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 500, "data": dragged})


def drag(page, figure, start, end):
    """Across a figure's time axis, between two shares of its width."""
    drawn(page)
    page.locator(figure).scroll_into_view_if_needed()
    area = page.locator(f"{figure} .nsewdrag").first.bounding_box()
    y = area["y"] + area["height"] / 2
    page.mouse.move(area["x"] + start * area["width"], y)
    page.mouse.down()
    page.mouse.move(area["x"] + end * area["width"], y, steps=3)
    page.mouse.up()
