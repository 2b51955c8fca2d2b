"""Made `stored.tar.xz`. Run it from the root of commit 67b96ca, which wrote format 1: python make.py ARCHIVE

Large tensors of the heads are rounded coarsely, before anything is recorded, so that the archive is small.
"""

import json
import os
import sys
import tarfile
from pathlib import Path

from PIL import Image, ImageDraw
from safetensors.torch import load_file, save_file

from evqa_cli.main import main
from modeling_evqa import load_pipeline, loading
from tests.tiny import save_backbones
from train import loop

ROOT = Path("/tmp/format-1")  # the tests put their own folder in its place
QUESTIONS = ["What colour is the square?", "Is a dog near the wall?"]
LEARNING = ["--learning-rate", "1e-2", "--head-learning-rate", "3e-3", "--box-threshold", "0"]


def write_records():
    lines = []
    for index in range(6):
        colour, box = ("red", "green", "blue")[index % 3], [4 + index, 6, 34 + index, 36]
        image = Image.new("RGB", (64, 48), "white")
        ImageDraw.Draw(image).rectangle(box, fill=colour)
        image.save(f"{index}.png")
        record = {"id": index, "image": f"{index}.png", "question": QUESTIONS[0], "answer": colour}
        record |= {"rationale": f"the square is {colour} near the wall", "evidence": [{"phrase": "square", "box": box}]}
        lines.append(json.dumps(record) + "\n")
    Path("records.jsonl").write_text("".join(lines))


def coarsen(folder):
    for file in Path(folder).rglob("*.safetensors"):
        tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
        rounded = {name: (t * 8).round() / 8 + 0.0 if t.numel() > 10_000 else t for name, t in tensors.items()}
        save_file(rounded, file, {"format": "pt"})


def train(out, *flags):
    status = main(["train", "records.jsonl", "--out", out, *LEARNING, *flags])
    coarsen(out)
    return status


def train_until_killed(out, *flags):
    step = loop.Loop.step

    def step_or_die(self, batch, number):
        if number == 2:
            raise KeyboardInterrupt
        return step(self, batch, number)

    loop.Loop.step = step_or_die
    assert train(out, "--max-steps", "4", "--save-steps", "1", *flags) == 130
    loop.Loop.step = step


def results(model):
    explain = load_pipeline(model, dtype="float32", num_beams=1)
    answers = explain(["0.png", "1.png"], QUESTIONS)
    return {"answers": answers, "ground": explain.ground("0.png", "a square")}


archive = Path(sys.argv[1]).resolve()
ROOT.mkdir()
os.chdir(ROOT)
write_records()
expected = {}
for preset, backbones in save_backbones(ROOT / "backbones").items():
    bare = ["--preset", preset, "--backbones", ",".join(f"{role}={name}" for role, name in backbones.items())]
    cue = ["--rationale-cue", "\nBecause", "--rationale-beams", "3", "--rationale-length-penalty", "2"]
    assert train(f"{preset}-adapter", *bare, "--max-steps", "12", *(cue if preset == "default" else [])) == 0
    assert main(["export", f"{preset}-export", "--model", f"{preset}-adapter"]) == 0
    if preset == "default":
        assert train("ours-c-adapter", *bare, "--max-steps", "2", "--no-grounding") == 0
        train_until_killed("killed-from-preset", *bare)
assert train("adapter-on-export", "--model", "default-export", "--max-steps", "2") == 0
loading.DEFAULT_MODEL = ROOT / "default-adapter"
train_until_killed("killed-from-default")
for name in ("default-adapter", "default-export", "paper-adapter", "paper-export", "adapter-on-export"):
    expected[name] = results(name)
ours_c = load_pipeline("ours-c-adapter", dtype="float32")
expected["ours-c-adapter"] = {"answers": ours_c(["0.png", "1.png"], QUESTIONS)}
Path("expected.json").write_text(json.dumps(expected, indent=1))
with tarfile.open(archive, "w:xz", preset=9) as stored:
    stored.add(ROOT, ".", filter=lambda entry: None if entry.name.endswith("losses.png") else entry)
