"""What a user does on many pages."""

from playwright.sync_api import expect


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


def api_call(page, name):
    """The reference's part on making one of a collection. It draws only the calls that are near the screen."""
    page.goto("/api/v1/docs/")
    expect(page.locator(".opblock").first).to_be_visible()
    call = page.locator(f"#operations-{name}-{name}_create")
    for _ in range(200):
        if call.count():
            return call
        page.locator(".opblock").last.scroll_into_view_if_needed()
    raise AssertionError(f"the reference has no {name}_create")
