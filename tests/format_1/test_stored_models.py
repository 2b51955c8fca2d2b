"""What commit 67b96ca stored still opens, and gives what it gave then. `make.py` says how the archive was made."""

import json
import tarfile
from pathlib import Path

import pytest
import torch
import transformers
from peft import PeftModel
from safetensors.torch import load, load_file

from modeling_evqa import EvqaProcessor, load_model, load_pipeline, loading
from tests.results import assert_same

QUESTIONS = ["What colour is the square?", "Is a dog near the wall?"]
LEARNING = ["--learning-rate", "1e-2", "--head-learning-rate", "3e-3", "--box-threshold", "0"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).with_name("stored.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    for file in [*folder.glob("*/evqa_adapter.json"), *folder.glob("*/run.json")]:
        file.write_text(file.read_text().replace("/tmp/format-1", folder.as_posix()))
    return folder


def assert_as_before(explain, stored, name):
    expected = json.loads((stored / "expected.json").read_text())[name]
    results = explain([stored / "0.png", stored / "1.png"], QUESTIONS, num_beams=1)
    # The tagger chooses today's phrases, so boxes are compared on a phrase that both find. Answers now keep their case.
    for result in results:
        result |= {"answer": result["answer"].lower(), "evidence": []}
    assert_same(results, [result | {"evidence": []} for result in expected["answers"]])
    if "ground" in expected:
        [found], [before] = explain.ground(stored / "0.png", "a square"), expected["ground"]
        assert found["box"] == pytest.approx(before["box"], abs=0.11)
        assert found["score"] == pytest.approx(before["score"], abs=2e-4)


@pytest.mark.parametrize(
    "name",
    ["default-adapter", "default-export", "paper-adapter", "paper-export", "adapter-on-export", "ours-c-adapter"],
)
def test_it_gives_the_same_results_and_saves_as_format_2(stored, name, tmp_path):
    explain = load_pipeline(stored / name, dtype="float32", device="cpu")
    assert_as_before(explain, stored, name)
    assert not explain.model.config.merge_patches and explain.model.config.rationale_token_limit == 40
    explain.save_pretrained(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["format_version"] == 2
    assert_as_before(load_pipeline(tmp_path, dtype="float32", device="cpu"), stored, name)


def test_an_export_opens_through_transformers(stored):
    explain = transformers.pipeline("explainable-vqa", model=stored / "default-export", device="cpu")
    assert_as_before(explain, stored, "default-export")
    assert EvqaProcessor.from_pretrained(stored / "default-adapter").rationale_cue == "\nBecause"


def test_transformers_is_told_how_an_adapter_opens(stored):
    with pytest.raises(ValueError, match=r"open it with modeling_evqa\.load_pipeline"):
        transformers.pipeline("explainable-vqa", model=stored / "default-adapter")


def test_a_model_keeps_its_digest_so_that_its_predictions_resume(stored):
    assert loading.model_digest(stored / "default-export") == "0ebfeca8488eca53b76e9680b86b7d7c"


def test_peft_alone_refuses_an_adapter(stored):
    with pytest.raises(ValueError, match="No modules were targeted"):
        PeftModel.from_pretrained(load_model(stored / "default-export")[0], stored / "default-adapter")


def test_training_continues_an_adapter_with_its_prompt_and_head(stored, evqa, tmp_path):
    flags = ["--model", stored / "default-adapter", "--max-steps", 1, "--learning-rate", 1e-9]
    assert evqa("train", stored / "records.jsonl", "--out", tmp_path, *flags, "--head-learning-rate", 1e-9)[0] == 0
    assert_as_before(load_pipeline(tmp_path, dtype="float32", device="cpu"), stored, "default-adapter")


@pytest.mark.parametrize("start", ["preset", "default"])
def test_a_killed_run_resumes_with_its_own_settings(stored, evqa, monkeypatch, tmp_path, start):
    bare = ["--preset", "default", "--backbones", f"vlm={stored}/backbones/vlm,detector={stored}/backbones/owl"]
    data, out = stored / "records.jsonl", stored / f"killed-from-{start}"
    # Today's default model has another head, another cue and other beams.
    assert evqa("train", data, "--out", tmp_path, *bare, "--max-steps", 1, "--merge-patches")[0] == 0
    monkeypatch.setattr(loading, "DEFAULT_MODEL", tmp_path)
    before = json.loads((out / "checkpoints/step-000000002/progress.json").read_text())["history"]
    weights = load((out / "checkpoints/step-000000002/adapter_model.safetensors").read_bytes())
    flags = [*LEARNING, "--max-steps", 4, "--resume", *(bare if start == "preset" else [])]
    status, _, log = evqa("train", data, "--out", out, *flags)
    assert status == 0, log
    history = json.loads((out / "losses.json").read_text())["training"]
    assert len(history) == 4 and history[:2] == before
    after = load_file(out / "adapter_model.safetensors")
    for name in (name for name in weights if "lora_" in name):  # two more steps move a weight by 0.01 at most
        torch.testing.assert_close(
            after[name.replace("decoder.model", "vlm.model.text_model")], weights[name], atol=0.011, rtol=0
        )
    model, processor = load_model(out)
    assert (model.config.rationale_beams, model.config.merge_patches) == (1 if start == "preset" else 3, False)
    assert processor.rationale_cue.startswith("\nUser: Describe" if start == "preset" else "\nBecause")
    assert (model.grounder.config.word_width, model.grounder.config.decoder_width) == (None, 32)
