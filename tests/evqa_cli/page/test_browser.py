import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browsing import ask, drag, key, press, settle, thing, upload, visit

both_widths = pytest.mark.parametrize("page", ["desktop", "phone"], indirect=True)
MARKUP = "<img src=x onerror=document.title=1> ${1+1} {{x}}"
# Gives whether each event goes on to the browser, which would open the photo in a tab.
DROP = """(target, bytes) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
    const options = {dataTransfer, bubbles: true, cancelable: true};
    return ["dragover", "drop"].map((kind) => target.dispatchEvent(new DragEvent(kind, options)));
}"""


def boxes_of(record):
    return {item["phrase"]: item["box"] for item in record["evidence"]}


@contextmanager
def command(*arguments, stop):
    """`evqa` in a process of its own, ended by the signal `stop`. Gives the address that it prints."""
    with subprocess.Popen(
        [sys.executable, "-m", "evqa_cli", *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield re.fullmatch(r"Open (http://127\.0\.0\.1:\d+/)\n", server.stdout.readline())[1]
        finally:
            server.send_signal(stop)


@both_widths
def test_predict_review_correct_restart_and_train(page, evqa, checkpoint, squares, free_port, tmp_path):
    predictions, reviewed = tmp_path / "p.jsonl", tmp_path / "p.reviewed.jsonl"
    model = ["--model", checkpoint, "--dtype", "float32"]
    assert evqa("predict", squares, "--limit", 3, "--out", predictions, *model)[0] == 0
    before = predictions.read_bytes()
    review = ["review", predictions, "--port", free_port]

    def correct(answer):
        while page.locator("#things li").count():
            thing(page, 0).get_by_label("Remove thing").click()
        page.get_by_label("Answer").fill(answer)
        page.get_by_label("Rationale", exact=True).fill(f"the square is {answer}")

    with command(*review, stop=signal.SIGKILL) as url:
        visit(page, url)
        correct("red")
        drag(page, (10, 10), (30, 30), width=64)
        page.keyboard.type("square\n")
        drag(page, (30, 30), (40, 36), width=64)
        press(page, "Save")
        press(page, "Delete")
        correct("blue")
        expect(page.locator("#tally")).to_have_text("2 of 3 reviewed · 1 unsaved")
        page.reload()
        settle(page)
    with command(*review, stop=signal.SIGTERM) as url:
        visit(page, url)
        expect(page.locator("#position")).to_have_text("3 of 3")
        expect(page.get_by_label("Answer")).to_have_value("blue")
        press(page, "Save")
        expect(page.get_by_role("status")).to_contain_text(f"Train on all 2 with: evqa train {reviewed}")

    first, second = map(json.loads, reviewed.read_text().splitlines())
    assert (first["answers"], second["answers"], "evidence" in second) == (["red"], ["blue"], False)
    assert first["evidence"] == [{"phrase": "square", "span": [4, 10], "box": pytest.approx([10, 10, 40, 36], abs=0.5)}]
    assert predictions.read_bytes() == before
    status, _, errors = evqa("train", reviewed, "--model", checkpoint, "--out", tmp_path / "tuned", "--epochs", 1)
    assert status == 0, errors
    assert evqa("ask", squares.with_name("0.png"), "Why?", "--model", tmp_path / "tuned", "--dtype", "float32")[0] == 0


def test_the_demos_example_runs_on_a_real_pipeline(page, serve, work, explain):
    visit(page, serve(work.queue(None), lambda: explain))
    press(page, "Try an example")
    expect(page.locator("#question")).to_have_text("What drink is in the cup?")
    page.get_by_label("Answer").fill("coffee")
    drag(page, (200, 90), (370, 190), width=600)
    page.keyboard.type("coffee")
    press(page, "Check reliance")
    expect(page.locator(".verdict").last).to_contain_text("The answer")
    assert not work.out.parent.exists()  # nothing reaches the disk until it is saved


@both_widths
def test_boxes_are_drawn_moved_resized_retied_and_removed(page, serve, work, model):
    visit(page, serve(work.queue()))
    drag(page, (200, 200))
    drag(page, (200, 200), (250, 150))
    drag(page, (350, 450), (390, 590))
    drag(page, (700, 50), (500, 150))
    page.keyboard.type("hat\n")
    drag(page, (500, 400))
    page.get_by_label("This box marks").select_option(label="man")
    thing(page, 1).get_by_role("button", name="Absent").click()
    drag(page, (20, 20), (90, 90))
    press(page, "Remove box")
    press(page, "Save")
    [record] = work.saved()
    assert [(item["phrase"], item["box"]) for item in record["evidence"]] == [
        ("man", pytest.approx([150, 50, 390, 590], abs=4)),
        ("man", [400, 300, 600, 500]),
        ("hat", pytest.approx([500, 50, 700, 150], abs=4)),
    ]
    assert (record["absent"], model.loads) == (["dog"], 0)


def test_the_queue_is_worked_by_keyboard_and_filtered(page, serve, work):
    visit(page, serve(work.queue()))
    expect(thing(page, 2)).to_contain_text("Unsupported by the photo")
    key(page, "b", "ArrowRight", "Shift+ArrowDown", "b", "Delete", "e")
    page.keyboard.type("sadly")  # its letters are shortcuts, outside a field
    key(page, "Control+Enter", "Escape", "d", "a", "ArrowLeft")
    expect(page.locator("#state")).to_have_text("Deleted")
    corrected, accepted = work.saved()
    assert (corrected["answers"], boxes_of(corrected)) == (["sadly"], {"man": [108, 100, 308, 506]})
    assert (accepted["id"], boxes_of(accepted)["dog"]) == ("sure", [400, 300, 600, 500])

    page.get_by_label("Show").select_option("Corrected")
    expect(page.locator("#question")).to_have_text("Is he walking?")
    expect(page.locator("#position")).to_have_text("1 of 1")
    page.get_by_label("Search").fill("DAY")
    expect(page.get_by_text("No result passes this filter.")).to_be_visible()
    page.get_by_label("Show").select_option("All")
    expect(page.locator("#question")).to_have_text("Is it day?")


def test_asking_again_keeps_the_correction(page, serve, work):
    visit(page, serve(work.queue(None)))
    upload(page, work.folder / "new.png")
    ask(page, "Is he walking?")
    page.get_by_label("Answer").fill("no")
    press(page, "Save")

    visit(page, serve(work.queue(None)))
    upload(page, work.folder / "new.png")
    ask(page, " is he  walking")
    expect(page.get_by_role("status")).to_contain_text("The model says “yes”")
    expect(page.get_by_label("Answer")).to_have_value("no")
    press(page, "Accept")
    assert [(record["question"], record["answers"]) for record in work.saved()] == [("Is he walking?", ["no"])]


def test_saving_during_a_question_saves_what_is_shown(page, serve, work, model):
    visit(page, serve(work.queue()))
    model.may_answer.clear()
    page.get_by_label("New question").fill("Is it a cat?")
    page.get_by_role("button", name="Ask").click()
    page.get_by_label("Answer").fill("no")
    press(page, "Save")
    model.may_answer.set()
    expect(page.get_by_role("status")).to_contain_text("Answered: Is it a cat?")
    expect(page.locator("#question")).to_have_text("Why?")
    press(page, "Show it")
    page.get_by_label("New question").fill("Typed, and never asked?")
    press(page, "Accept")
    saved = [(record["question"], record["answers"], record["image"]) for record in work.saved()]
    assert saved == [("Is he walking?", ["no"], "../a.png"), ("Is it a cat?", ["yes"], "../a.png")]


def test_corrections_outlive_an_empty_question_a_refused_file_and_a_reload(page, serve, work):
    visit(page, serve(work.queue(None)))
    upload(page, work.folder / "new.png")
    ask(page, MARKUP)
    page.get_by_label("Rationale", exact=True).fill(f"a man and a dog {MARKUP}")
    press(page, "Ask")
    expect(page.get_by_role("status")).to_contain_text("Type a question first")
    upload(page, work.file)
    expect(page.get_by_role("status")).to_contain_text("predictions.jsonl: not an image")
    page.get_by_label("Answer").fill(MARKUP)
    page.reload()
    expect(page.get_by_label("Answer")).to_have_value(MARKUP)
    expect(page.locator("#question")).to_have_text(MARKUP)
    press(page, "Save")
    [record] = work.saved()
    assert (record["answers"], record["rationales"]) == ([MARKUP], [f"a man and a dog {MARKUP}"])
    assert page.title() == "evqa" and page.locator("img").count() == 1


def test_rewording_leaves_no_box_on_words_that_are_gone(page, serve, work):
    visit(page, serve(work.queue()))
    page.get_by_label("Rationale", exact=True).fill("🙂 many see a Woman and her dog")
    expect(thing(page, 0)).to_contain_text("The rationale does not say this")
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Not saved: the rationale does not say “man”")
    assert not work.saved()
    thing(page, 0).get_by_label("Phrase").fill("woman")
    drag(page, (500, 400))
    press(page, "Remove box")
    expect(thing(page, 1)).to_contain_text("Not labelled")
    press(page, "Save")
    [record] = work.saved()
    assert record["evidence"] == [{"phrase": "Woman", "span": [13, 18], "box": [100, 100, 300, 500]}]
    assert "absent" not in record


def test_reliance_is_a_conclusion_in_words(page, serve, work):
    visit(page, serve(work.queue()))
    press(page, "Check reliance")
    expect(thing(page, 0)).to_contain_text("The answer did not rest on it")
    expect(thing(page, 1)).to_contain_text("The answer rested on it")
    drag(page, (200, 200))
    drag(page, (300, 500), (790, 590))
    expect(thing(page, 1)).not_to_contain_text("rested")  # it was about other boxes
    press(page, "Check reliance")
    expect(thing(page, 0)).to_contain_text("The box is too large to tell")


def contrast(locator):
    """WCAG's ratio, of an element's text to its own background."""
    colours = locator.evaluate("element => (style => [style.color, style.backgroundColor])(getComputedStyle(element))")
    luminances = []
    for colour in colours:
        red, green, blue = (((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour))
        luminances.append(0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05)
    return max(luminances) / min(luminances)


@pytest.mark.parametrize("page", ["phone"], indirect=True)
def test_the_page_holds_still_and_can_be_read_on_a_phone(page, serve, work):
    def layout():
        return [page.locator(part).bounding_box() for part in ("#stage", "#panel", "#save", "#delete", "#next")]

    visit(page, serve(work.queue(None)))
    first = layout()
    assert contrast(page.get_by_role("button", name="Ask")) >= 4.5
    Image.new("RGB", (800, 900), "navy").save(work.folder / "tall.png")
    content = list((work.folder / "tall.png").read_bytes())
    assert page.get_by_text("Drop in a photo").evaluate(DROP, content) == [False, False]
    expect(page.get_by_label("New question")).to_be_focused()
    assert layout() == first
    ask(page, "Is he walking?")
    drag(page, (500, 400))
    tag, box = page.locator(".tag", has_text="dog"), page.get_by_label("Box of dog")
    for part in (tag, box, thing(page, 1)):
        expect(part).to_be_in_viewport(ratio=0.99)
    expect(tag).to_have_css("font-size", "14px")
    assert contrast(tag) >= 4.5
    assert tag.bounding_box()["y"] + tag.bounding_box()["height"] <= box.bounding_box()["y"] + 1
    assert layout() == first and page.evaluate("document.documentElement.scrollWidth") == 390

    press(page, "Accept")
    expect(page.locator("#state")).to_have_text("Saved, as it was")
    assert layout() == first
    page.get_by_label("Answer").fill("")
    assert "Saved" not in page.locator("#state").inner_text() + page.get_by_role("status").inner_text()
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Not saved: the answer is empty.")
    expect(page.locator("#state")).to_have_text("Edited, not saved")
    assert layout() == first
