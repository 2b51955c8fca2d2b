"""What a user does on the review page."""

from playwright.sync_api import expect


def settle(page):
    """Wait until the last step's outcome is on the screen."""
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def visit(page, url):
    page.goto(url)
    settle(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    settle(page)


def key(page, *keys):
    for name in keys:
        page.keyboard.press(name)
        settle(page)


def upload(page, file):
    page.set_input_files("input[type=file]", file)
    settle(page)


def ask(page, question):
    page.get_by_label("New question").fill(question)
    page.get_by_role("button", name="Ask").click()
    expect(page.get_by_label("New question")).to_have_value("")
    settle(page)


def thing(page, index):
    return page.locator("#things li").nth(index)


def on_screen(page, point, width):
    """Where a pixel of the original photo, which is `width` wide, is shown."""
    frame = page.locator("#frame").bounding_box()
    return frame["x"] + point[0] * frame["width"] / width, frame["y"] + point[1] * frame["width"] / width


def drag(page, start, end=None, width=800):
    """By finger where there is a touch screen. Without `end` it is a click or a tap."""
    start, end = on_screen(page, start, width), on_screen(page, end or start, width)
    if page.evaluate("navigator.maxTouchPoints"):
        device = page.context.new_cdp_session(page)
        for kind, points in [("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])]:
            device.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y} for x, y in points]}
            )
        page.evaluate("new Promise(requestAnimationFrame)")
    else:
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=2)
        page.mouse.up()
