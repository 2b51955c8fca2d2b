"""What only a GPU can show."""

import json

import pytest
import torch

from modeling_evqa import load_pipeline
from tests.results import assert_same

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
QUESTIONS = ["A dog?", "What colour is the square near the wall?"]


def test_cuda_is_picked_up_and_agrees_with_the_processor(checkpoint, explain, photo, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    on_cuda = load_pipeline(checkpoint, dtype="float32")
    assert on_cuda.device.type == "cuda"
    options = {"ground_on": "question", "num_beams": 2}
    assert_same(on_cuda(photo, QUESTIONS, **options), explain(photo, QUESTIONS, **options))


@pytest.mark.parametrize("dtype", [None, "float16"])
def test_every_option_works_in_half_precision(checkpoint, photo, dtype):
    explain = load_pipeline(checkpoint, dtype=dtype)
    assert explain.model.vlm.dtype == (torch.float16 if dtype else torch.bfloat16)
    for result in explain(photo, QUESTIONS, ground_on="question", candidates=["red", "blue"], verify=True):
        assert result["answer"] in ("red", "blue") and 0.5 <= result["score"] <= 1
        assert result["evidence"] and result["reliance"]


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_training_learns(backbones, squares, photo, tmp_path, fresh_python, preset, precision):
    chosen = ",".join(f"{role}={name}" for role, name in backbones[preset].items())
    flags = ["--preset", preset, "--backbones", chosen, "--mixed-precision", precision, "--max-steps", "30"]
    command = ["train", str(squares), "--out", "model", "--learning-rate", "3e-3", *flags]
    # Accelerate fixes one precision for a process.
    assert fresh_python(f"from evqa_cli.main import main; print(main({command!r}))", with_package=True) == 0
    losses = [step["loss"] for step in json.loads((tmp_path / "model/losses.json").read_text())["training"]]
    assert sum(losses[-3:]) < 0.95 * sum(losses[:3])
    assert load_pipeline(tmp_path / "model")(photo, "A dog?", ground_on="question", threshold=0)["evidence"]
