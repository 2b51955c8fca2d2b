import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageColor

from evqa_cli.main import VERBS
from evqa_cli.overlay import draw_result, split_at_phrases
from processing.images_evqa import Photo
from processing.palette import PALETTE


def test_json_lines_are_the_pipelines_results(evqa, checkpoint, explain, photo):
    status, output, _ = evqa("ask", photo, "Why?", "A dog?", "--json", "--model", checkpoint, "--dtype", "float32")
    assert status == 0
    assert [json.loads(line) for line in output.splitlines()] == explain(photo, ["Why?", "A dog?"])


def test_a_turned_photo_gives_the_upright_result_and_overlay(evqa, checkpoint, photo, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.open(photo).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    flags = ["A dog?", "--model", checkpoint, "--ground-on", "question", "--verify", "--overlay"]
    upright, turned = (
        evqa("ask", photo, *flags, tmp_path / "a.png"),
        evqa("ask", tmp_path / "turned.png", *flags, tmp_path / "b.png"),
    )
    assert upright[:2] == turned[:2]
    assert all(text in upright[1] for text in ("Box:    dog", "uncalibrated", "Hiding dog"))
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


def test_a_phrase_is_written_in_its_boxs_colour():
    evidence = [{"phrase": "dog", "span": [2, 5], "box": [900, 300, 1500, 600]}]
    result = {"answer": "yes", "score": 0.5, "rationale": "a dog " + "x" * 300, "evidence": evidence}
    picture = np.asarray(draw_result(Photo(Image.new("RGB", (180, 90)), (1800, 900)), "Why? " * 50, result))
    is_coloured = (picture == ImageColor.getrgb(PALETTE[0])).all(-1)
    assert is_coloured[300, 450:750].all() and not is_coloured[:450, :449].any()
    assert is_coloured[450:].any()
    assert split_at_phrases("a dog runs", evidence) == [("a ", None), ("dog", "dog"), (" runs", None)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.jpg", "Why?"], "absent.jpg: No such file"),
        (["records.jsonl", "Why?"], "not an image"),
        (["0.png", " "], "question is empty"),
        (["0.png", "x" * 2001], "past the limit"),
        (["0.png", "Why?", "--overlay", "0.png"], "would replace the photo"),
        (["0.png", "Why?", "--overlay", "out.txt"], "ends in .png"),
        (["0.png", "Why?", "--model", "./absent/model/here"], "no such model folder"),
        (["0.png", "Why?", "--device", "abacus"], "abacus is not available"),
    ],
    ids=range(8),
)
def test_bad_input_gets_one_line(evqa, photo, monkeypatch, arguments, cause):
    monkeypatch.chdir(photo.parent)
    status, output, error = evqa("ask", *arguments)
    assert (status, output, error.count("\n")) == (1, "", 1) and cause in error


def test_help_imports_nothing_heavy():
    code = f"""
import sys
from evqa_cli.main import build_parser
for verb in {list(VERBS)}: build_parser(verb).format_help()
print(sorted(sys.modules.keys() & {{"torch", "transformers", "numpy", "gradio", "datasets"}}))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
