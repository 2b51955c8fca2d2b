import json
import subprocess
import sys

import pytest
from PIL import Image

from evqa_cli.main import VERBS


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


def test_check_prints_what_the_pipeline_gives_and_refuses_an_empty_sentence(evqa, checkpoint, explain, photo):
    model = ["--model", checkpoint, "--dtype", "float32"]
    status, output, _ = evqa("check", photo, "a dog is near the wall", "--json", *model)
    assert (status, json.loads(output)) == (0, explain.check(photo, "a dog is near the wall"))
    assert "Support: " in evqa("check", photo, "a dog is near the wall", *model)[1]
    assert evqa("check", photo, " ", "--model", "absent")[::2] == (1, "evqa: the sentence is empty\n")
