"""A browser, and the page served in this process with a scripted stand-in for the model."""

import argparse
import json
import shutil
import socket
import threading
from types import SimpleNamespace

import pytest
from PIL import Image

from evqa_cli.data_options import add_data_arguments
from evqa_cli.page.launch import launch
from evqa_cli.page.queue import Queue
from evqa_cli.results import read_results

WIDTHS = {"desktop": (1280, 800), "phone": (390, 760)}
MAN, DOG = [100, 100, 300, 500], [400, 300, 600, 500]
RESULT = {
    "answer": "yes",
    "score": 0.4,
    "rationale": "a man walks a dog in a hat",
    "evidence": [
        {"phrase": "man", "span": [2, 5], "box": MAN, "score": 0.5},
        {"phrase": "dog", "span": [14, 17], "box": DOG, "score": 0.3},
    ],
    "unsupported": [{"phrase": "hat", "span": [23, 26]}],
}
PREDICTIONS = [
    {"id": "sure", "image": "a.png", "question": "Is it day?", **RESULT, "score": 0.9, "unsupported": []},
    {"id": "doubted", "image": "a.png", "question": "Is he walking?", **RESULT},
    {"id": "bare", "image": "b.png", "question": "Why?", **RESULT, "score": 0.3, "evidence": [], "unsupported": []},
]


class ScriptedPipeline:
    """Gives RESULT to every question, once `may_answer` is set."""

    def __init__(self):
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.loads = 0
        self.prepared = []
        self.is_loaded, self.has_prepared = threading.Event(), threading.Event()

    def load(self):
        self.loads += 1
        self.is_loaded.set()
        return self

    def prepare(self, image):
        self.prepared.append(image)
        self.has_prepared.set()

    def __call__(self, image, question):
        assert self.may_answer.wait(60)
        return RESULT

    def reliance(self, image, question, result):
        drops = {"man": (0.48, 0.53), "dog": (0.3, 0.02)}
        return [{"phrase": phrase, "drop": drop, "control_drop": control} for phrase, (drop, control) in drops.items()]


@pytest.fixture
def work(tmp_path):
    """A folder with two 800 x 600 photos and predictions about them."""
    for name, colour in [("a.png", "teal"), ("b.png", "olive"), ("new.png", "navy")]:
        Image.new("RGB", (800, 600), colour).save(tmp_path / name)
    file, out = tmp_path / "predictions.jsonl", tmp_path / "out" / "reviewed.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in PREDICTIONS))

    def queue(source=file):
        parser = argparse.ArgumentParser()
        add_data_arguments(parser)
        args = parser.parse_args([], argparse.Namespace(file=str(source)))
        return Queue(read_results(args, photos="required") if source else [], out)

    def saved():
        return [json.loads(line) for line in out.read_text().splitlines()] if out.exists() else []

    return SimpleNamespace(folder=tmp_path, file=file, out=out, queue=queue, saved=saved)


@pytest.fixture
def model():
    return ScriptedPipeline()


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def serve(model, free_port, monkeypatch, tmp_path_factory):
    """Serves a queue, in place of the one before. Returns the address."""
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("gradio")))
    from evqa_cli.page.server import build_server

    running = []

    def stop():
        while running:
            running.pop().get_blocks().close(verbose=False)

    def serve(queue, load_model=model.load):
        stop()
        running.append(build_server(queue, load_model))
        return launch(running[0], free_port)

    yield serve
    model.may_answer.set()
    stop()


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, free_port, request):
    """At desktop width, unless parametrized. Fails the test on a script error or a request to anywhere else."""
    screen = getattr(request, "param", "desktop")
    width, height = WIDTHS[screen]
    context = browser.new_context(viewport={"width": width, "height": height}, has_touch=screen == "phone")
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    context.route(
        lambda url: not url.startswith(f"http://127.0.0.1:{free_port}/"),
        lambda route: (faults.append(route.request.url), route.abort()),
    )
    yield page
    context.close()
    assert not faults
