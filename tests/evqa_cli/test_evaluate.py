import json
import sys
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from evaluate_evqa import similarity
from evqa_cli.main import main

VQA_X = Path(__file__).parents[3] / "shared" / "data" / "vqa-x"
MARKUP = '<script>alert(1)</script> "><img src=x onerror=alert(2)> {{ 7 * 7 }}'
BOX = {"phrase": "dog", "box": [4, 4, 40, 30]}
FALSE_BOX = {"phrase": MARKUP, "box": [0, 0, 3, 3]}
RECORDS = [
    {"id": "a", "image": "a.png", "question": "Wet?", "answer": "yes", "rationale": "a dog swims", "evidence": [BOX]},
    {"id": "b", "image": "a.png", "question": MARKUP, "answer": "2", "rationale": "two dogs sit", "evidence": [BOX]},
]
RESULTS = [
    {"id": "a", "answer": "yes", "score": 0.9, "rationale": "a dog swims", "evidence": [BOX]},
    {
        "id": "b",
        "answer": MARKUP,
        "score": 0.3,
        "rationale": MARKUP,
        "evidence": [FALSE_BOX],
    },
]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder with data, predictions and a photo. Gives its JSON, or its error message."""
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (64, 48), "teal").save("a.png")
    write("data.jsonl", RECORDS)
    write("run.jsonl", RESULTS)
    write("text.jsonl", [{key: row[key] for key in ("id", "answer", "rationale")} for row in RECORDS])

    def run(*arguments, data="data.jsonl"):
        status = main(["evaluate", str(data), "--no-java", "--resamples", "50", "--json", *map(str, arguments)])
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out)

    return run


@pytest.mark.skipif(not VQA_X.is_dir(), reason="needs the sample data in ../shared/data")
def test_nlx_gpt_scores_as_in_pycocoevalcap(evaluate):
    scores = evaluate("--predictions", VQA_X / "nlx-gpt-dev.json", data=VQA_X / "dev.json")
    assert [scores[key] for key in ("bleu4", "rouge_l", "cider")] == pytest.approx([28.10, 49.87, 107.96], abs=0.005)
    assert round(scores["accuracy"], 1) == 80.9
    assert all(scores[key] is None and scores["unavailable"][key] for key in ("meteor", "spice", "ts", "ap", "vts"))


def test_files_are_compared_without_photos(evaluate):
    Path("a.png").unlink()
    scores = evaluate("--predictions", "run.jsonl", "text.jsonl", "--encoder", "none")
    assert (scores["accuracy"], scores["filtered"]["count"]) == (50, 1)
    assert scores["ap"] == pytest.approx(100 * 51 / 101)
    assert scores["calibration"]["ece"] == pytest.approx(0.2)
    [other] = scores["compared"]
    assert (other["name"], other["ap"], other["difference"]["accuracy"]) == ("text.jsonl", None, 50)
    assert "--ground" in other["unavailable"]["vts"]


def test_the_default_encoder_loads_only_for_vts_and_has_no_fallback(evaluate, monkeypatch, tmp_path):
    monkeypatch.setattr(similarity, "DEFAULT_ENCODER", str(tmp_path / "absent"))
    assert evaluate("--predictions", "text.jsonl")["rouge_l"] == pytest.approx(100)
    error = evaluate("--predictions", "run.jsonl")
    assert "absent" in error
    assert "--encoder none" in error


def test_partial_scores_are_an_explicit_choice(evaluate):
    assert evaluate("--predictions", "text.jsonl", "--limit", 1)["count"] == 1
    write("text.jsonl", [{"id": "a", "answer": "yes"}])
    assert "text.jsonl has no prediction for 1 of 2 records ('b')" in evaluate("--predictions", "text.jsonl")
    assert evaluate("--predictions", "text.jsonl", "--allow-partial")["protocol"]["notes"] == [
        "Partial score: 1 of 2 records."
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--predictions", "absent.jsonl"], "absent.jsonl"),
        (["--report", "nowhere/page.html"], "folder that exists"),
        (["--report", "data.jsonl"], "overwrite"),
        (["--resamples", "-1"], "--resamples"),
        (["--multiple-choice"], "choices"),
        (["--predictions", "run.jsonl", "--ground"], "no boxes"),
        (["--predictions", "text.jsonl", "--verify"], "text.jsonl lacks"),
        (["--predictions", "run.jsonl", "--model", "folder"], "--with-model"),
    ],
)
def test_mistakes_are_named_before_a_model_loads(evaluate, arguments, message):
    assert message in evaluate(*arguments)


def test_the_model_grounds_other_text_and_joins_the_table(evaluate, monkeypatch):
    outcomes = {"a": RESULTS[0], "b": ValueError("the photo is truncated")}
    reliance = {"ours": {"drop": 12.0, "interval": [10.0, 14.0], "count": 1}}
    pipe = SimpleNamespace(
        ground=lambda image, text, threshold: [BOX] if Path(image).is_file() and "dog" in text else []
    )
    pipe.check = lambda image, sentence: {"support": 0.2, "unsupported": [{"phrase": sentence}]}
    pipe.model, pipe.processor = SimpleNamespace(detector=object()), SimpleNamespace(answer_labels=[])
    monkeypatch.setattr("evqa_cli.evaluate.pipeline_from", lambda args: pipe)
    batches = SimpleNamespace(predict_records=lambda _, records, **options: [(r, outcomes[r.id]) for r in records])
    faithfulness = SimpleNamespace(
        reliance_table=lambda _, records, results: [r["id"] for r in results] == ["a"] and reliance
    )
    monkeypatch.setitem(sys.modules, "modeling_evqa.batches", batches)
    monkeypatch.setitem(sys.modules, "evaluate_evqa.faithfulness", faithfulness)

    error = evaluate("--encoder", "none")
    assert "record b: the photo is truncated" in error
    assert json.loads(Path(error.split("kept in ")[1].split(". Mend")[0]).read_text())["answer"] == "yes"
    options = ["--ground", "--with-model", "--verify", "--allow-partial", "--encoder", "none", "--report", "page.html"]
    scores = evaluate("--predictions", "text.jsonl", *options)
    assert (scores["ap"], scores["grounded_by_us"], scores["count"]) == (100, True, 1)
    assert (scores["compared"][0]["name"], scores["compared"][0]["reliance"]) == ("evqa", reliance)
    assert (scores["compared"][0]["support"], scores["compared"][0]["flagged"]) == (20, 100)
    assert evaluate("--predictions", "text.jsonl", "--check", "--encoder", "none")["support"] == 20
    page = Path("page.html").read_text(encoding="utf-8")
    assert "[10.0, 14.0]" in page
    assert "not boxes of its own" in page

    pipe.model.detector, outcomes["a"] = None, {**RESULTS[0], "evidence": []}
    assert evaluate("--encoder", "none", "--allow-partial")["ap"] is None
    assert "grounding head" in evaluate("--encoder", "none", "--verify")


def test_the_reference_sentences_are_grounded_for_recall(evaluate, monkeypatch):
    def ground(image, text, threshold):
        start = text.rindex("dog")
        return [BOX | {"span": [start, start + 3], "score": 0.5}] if threshold == 0 or "swims" in text else []

    pipe = SimpleNamespace(ground=ground, model=SimpleNamespace(detector=object()))
    monkeypatch.setattr("evqa_cli.evaluate.pipeline_from", lambda args: pipe)
    scores = evaluate("--ground-references")
    assert [scores[key] for key in ("recall_at_1", "phrase_recall", "phrase_precision")] == [100, 50, 100]
    assert scores["intervals"]["recall_at_1"] == [100, 100]
    other = evaluate("--predictions", "run.jsonl", "--encoder", "none")
    assert other["recall_at_1"] is None and "not the references'" in other["unavailable"]["recall_at_1"]


@pytest.mark.parametrize(("scale", "box"), [(1, [1 / 16, 1 / 12, 0.625, 0.625]), (1000, [63, 83, 625, 625])])
def test_relative_boxes_are_refused_until_their_format_is_stated(evaluate, scale, box):
    write("relative.jsonl", [row | {"evidence": [BOX | {"box": box}]} for row in RECORDS])
    command = ["--encoder", "none", "--predictions", "relative.jsonl"]
    assert f"--predictions-box-format xyxy-{scale}," in evaluate(*command)
    assert evaluate(*command, "--predictions-box-format", f"xyxy-{scale}")["ap_50_95"] == 100
    command = ["--encoder", "none", "--predictions", "data.jsonl"]
    assert f"--box-format xyxy-{scale}," in evaluate(*command, data="relative.jsonl")
    assert evaluate(*command, "--box-format", f"xyxy-{scale}", data="relative.jsonl")["ap_50_95"] == 100


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data.strip())

    def find(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]


def test_the_report_stands_alone_and_keeps_markup_as_text(evaluate, tmp_path):
    evaluate("--predictions", "run.jsonl", "--encoder", "none", "--report", "page.html")
    page = Page("page.html")
    assert not page.find("script") + page.find("img")
    assert page.text.count(MARKUP) == 4  # the question, the answer, the rationale, and the title of its box
    [photo] = page.find("image")
    assert (photo["width"], photo["height"], photo["href"][:11]) == ("64", "48", "data:image/")
    assert [card["class"].split() for card in page.find("article")] == [[], ["wrong_answer", "box_mistakes"]]
    assert (len(page.find("rect")), len(page.find("polyline"))) == (4, 2)
    assert str(tmp_path) not in Path("page.html").read_text(encoding="utf-8")


def test_the_report_says_where_a_photo_is_missing(evaluate):
    Path("a.png").unlink()
    evaluate("--predictions", "text.jsonl", "--report", "page.html")
    assert sum("Photo not found" in text for text in Page("page.html").text) == 2
