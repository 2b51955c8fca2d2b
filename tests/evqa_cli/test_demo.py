import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from evqa_cli.demo_page import Session, render
from evqa_cli.labelling import save_record
from processing.images_evqa import Photo
from processing.readers import read_records

MARKUP = "<img src=x onerror=document.title=1> ${1+1} {{x}} a dog and a cat?"
PHOTO = Photo(Image.new("RGB", (100, 50)), (200, 100))


def test_markup_in_a_result_stays_text():
    evidence = [{"phrase": "<b>", "span": [0, 3], "box": [0, 0, 9, 9]}]
    result = {"answer": "<i>", "score": 1, "rationale": "<b> <script>", "evidence": evidence}
    page = render(Session(PHOTO, MARKUP, result), ["1. <b>"], True)
    assert set(re.findall(r"<(\w+)", page)) == {"img", "p", "span", "mark"} and page.count("<img") == 1


def test_saving_again_replaces_the_record(tmp_path):
    file, dog = tmp_path / "records.jsonl", {"phrase": "dog", "box": [20, 20, 100, 80]}
    assert save_record(file, PHOTO, "What?", "cat", "", []) == 1
    assert save_record(file, PHOTO, "What?", "dog", "a dog barks", [dog]) == 1
    with pytest.raises(ValueError, match="no longer mentions"):
        save_record(file, PHOTO, "What?", "cat", "a cat purrs", [dog])
    [record] = read_records(file).records
    assert (record.answers, record.evidence) == (["dog"], [{"phrase": "dog", "box": [10, 10, 50, 40]}])


@pytest.fixture
def demo(checkpoint, tmp_path):
    (tmp_path / "tmp").mkdir()
    flags = ["--model", checkpoint, "--dtype", "float32", "--ground-on", "question", "--records", tmp_path / "r.jsonl"]
    command = [sys.executable, "-u", "-m", "evqa_cli", "demo", *map(str, flags)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    ) as server:
        try:
            yield next(match[0] for line in server.stdout if (match := re.search(r"http://127\.0\.0\.1:\d+", line)))
        finally:
            server.kill()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_ask_verify_correct_and_save_in_a_browser(demo, photo, squares, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        outside = []
        page.route(
            lambda url: not url.startswith(demo), lambda route: (outside.append(route.request.url), route.abort())
        )
        page.goto(demo)
        page.set_input_files("input[type=file]", squares)
        expect(page.get_by_text("records.jsonl: not an image")).to_be_visible()
        page.set_input_files("input[type=file]", photo)
        expect(page.locator("#view img")).to_be_visible()
        page.get_by_label("Question").fill(MARKUP)
        page.get_by_role("button", name="Ask").click()
        expect(page.locator("#view")).to_contain_text(MARKUP)
        page.get_by_role("button", name="Check reliance").click()
        expect(page.locator("#reliance")).to_contain_text("dog")
        assert not list(tmp_path.rglob("*.png"))

        page.get_by_label("Answer").fill("both")
        page.get_by_label("Rationale").fill("a cat is there")
        page.get_by_role("checkbox", name="dog").uncheck()
        page.get_by_role("button", name="Save record").click()
        expect(page.locator("#saved")).to_contain_text("1 in all")
        page.screenshot(path=tmp_path / "page.jpeg", full_page=True)  # to look at, with pytest's --basetemp
        assert page.title() == "evqa" and not outside
    record = json.loads((tmp_path / "r.jsonl").read_text())
    phrases = {item["phrase"] for item in record["evidence"]}
    assert record["answer"] == "both" and "cat" in phrases and "dog" not in phrases
    assert (tmp_path / record["image"]).exists()
