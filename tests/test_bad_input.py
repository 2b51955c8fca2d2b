"""Each kind of bad photo and question, through each way in."""

import io
import json

import pytest
from PIL import Image

GOOD_QUESTION = "What colour is the square?"
CASES = {
    "missing": ("missing.png", GOOD_QUESTION, "missing.png"),
    "empty file": ("empty.png", GOOD_QUESTION, "not an image"),
    "not an image": ("text.png", GOOD_QUESTION, "not an image"),
    "truncated": ("cut.jpg", GOOD_QUESTION, "truncated"),
    "too many pixels": ("huge.ppm", GOOD_QUESTION, "175 megapixels"),
    "folder": ("folder.png", GOOD_QUESTION, "folder.png"),
    "empty question": ("good.png", "  ", "question"),
    "long question": ("good.png", "why " * 100_000, "2,000"),
}


@pytest.fixture(params=CASES)
def case(request, tmp_path):
    whole = io.BytesIO()
    Image.effect_noise((256, 256), 50).save(whole, "JPEG")
    contents = {"empty.png": b"", "text.png": b"words", "cut.jpg": whole.getvalue()[:3000]}
    for name, content in (contents | {"huge.ppm": b"P6 20000 20000 255 "}).items():
        (tmp_path / name).write_bytes(content)
    Image.new("RGB", (40, 30)).save(tmp_path / "good.png")
    (tmp_path / "folder.png").mkdir()
    image, question, cause = CASES[request.param]
    return tmp_path / image, question, cause


def test_python(case, explain):
    image, question, cause = case
    for call in (
        lambda: explain(image, question),
        lambda: list(explain(iter([{"image": image, "question": question}]))),
        lambda: explain.processor([image], [question]),
    ):
        with pytest.raises((ValueError, OSError), match=cause):
            call()


def test_ask(case, evqa, checkpoint):
    image, question, cause = case
    status, out, errors = evqa("ask", image, question, "--model", checkpoint)
    assert (status, out, errors.count("\n")) == (1, "", 1) and cause in errors


@pytest.mark.parametrize("verb", ["predict", "evaluate", "train"])
def test_a_record_is_named_with_its_file(case, verb, evqa, checkpoint, tmp_path):
    image, question, cause = case
    rows = [("fine", "good.png", GOOD_QUESTION), ("faulty", image.name, question)]
    lines = [json.dumps({"id": name, "image": photo, "question": text, "answer": "red"}) for name, photo, text in rows]
    (tmp_path / "records.jsonl").write_text("\n".join(lines))
    flags = ["--out", tmp_path / "out"] * (verb != "evaluate") + ["--dtype", "float32"] * (verb != "train")
    status, _, errors = evqa(verb, tmp_path / "records.jsonl", "--model", checkpoint, *flags)
    assert status == 1 and len(errors) < 2000
    assert all(part in errors for part in ("records.jsonl", "faulty", cause)), errors
