import json
import shutil

import pytest
import torch
import transformers

from modeling_evqa import EvqaModel, EvqaPipeline, EvqaProcessor, load_pipeline
from tests.mock_hub import TOKEN

REPORT = """
import json, transformers, zlib
def report(pipe):
    tensors = {**dict(pipe.model.named_buffers()), **pipe.model.state_dict()}
    result = pipe(PHOTO, "A dog near the wall?", ground_on="question")
    return {
        "result": result,
        "picture": zlib.crc32(pipe.draw(PHOTO, result).tobytes()),
        "sums": {name: tensor.double().sum().item() for name, tensor in tensors.items()},
        "processor": type(pipe.processor).__name__,
    }
"""


def report(pipe, photo):
    scope = {"PHOTO": str(photo)}
    exec(REPORT, scope)
    return scope["report"](pipe)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_folder_loads_alone_and_survives_a_re_save(build, photo, tmp_path, fresh_python, preset):
    model, processor = build(preset)
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if name.startswith(("grounder.grounding_head", "alignment_head", "answer_head", "vlm.cross_modal")):
            torch.nn.init.normal_(weight, std=0.1)  # unlike anything that an initialiser would leave
    pipe = EvqaPipeline(model=model, processor=processor, device="cpu")
    expected = report(pipe, photo)
    assert expected["result"]["evidence"]
    pipe.save_pretrained(tmp_path / "first")

    assert report(transformers.pipeline("explainable-vqa", model=tmp_path / "first", device="cpu"), photo) == expected
    load = "transformers.pipeline('explainable-vqa', model={!r}, trust_remote_code=True, device='cpu')"
    start = f"PHOTO = {str(photo)!r}\n{REPORT}\n"
    code = f"pipe = {load.format('first')}; pipe.save_pretrained('second'); print(json.dumps(report(pipe)))"
    assert fresh_python(start + code) == expected
    shutil.rmtree(tmp_path / "first")
    shutil.rmtree(tmp_path / "empty-home")
    assert fresh_python(start + f"print(json.dumps(report({load.format('second')})))") == expected
    config = json.loads((tmp_path / "second/config.json").read_text())
    assert config["format_version"] == 2
    assert not any("--" in entry for entry in config["auto_map"].values())
    assert set(config["custom_pipelines"]["explainable-vqa"]["pt"]) <= config["auto_map"].keys()


@pytest.mark.parametrize("preset", ["default", "paper"])  # the second has tied weights
def test_an_export_is_half_the_size_and_runs_in_float32(evqa, build, photo, tmp_path, monkeypatch, preset):
    monkeypatch.setattr("modeling_evqa.saving_evqa.FEWEST_HALVED", 1)
    model, processor = build(preset)
    EvqaPipeline(model=model, processor=processor, device="cpu").save_pretrained(tmp_path / "whole")
    assert evqa("export", tmp_path / "half", "--model", tmp_path / "whole")[0] == 0
    half, whole = ((tmp_path / name / "model.safetensors").stat().st_size for name in ("half", "whole"))
    assert half < 0.55 * whole
    loaded = transformers.pipeline("explainable-vqa", model=tmp_path / "half", device="cpu").model
    assert {weight.dtype for weight in loaded.parameters()} == {torch.float32}
    logits, expected = (one(**processor(photo, "Why?")).logits for one in (loaded, model))
    assert 0 < (logits - expected).norm() / expected.norm() < 0.005


def test_saved_weights_are_as_readable_as_the_other_files(checkpoint):
    assert {file.stat().st_mode for file in checkpoint.rglob("*.safetensors")} == {
        (checkpoint / "config.json").stat().st_mode
    }


def test_the_auto_classes(checkpoint, photo):
    assert isinstance(transformers.AutoModel.from_pretrained(checkpoint), EvqaModel)
    processor = transformers.AutoProcessor.from_pretrained(checkpoint)
    assert isinstance(processor, EvqaProcessor) and "pixel_values" in processor(photo, "Why?")


def test_pushing_and_loading_back(hub, checkpoint, explain, photo, fresh_python, tmp_path):
    start = f"PHOTO, TOKEN, FOLDER = {(str(photo), TOKEN, str(checkpoint))!r}\n{REPORT}\n"
    push = """
from evqa_cli.main import main
from modeling_evqa import load_pipeline
pipe = load_pipeline(FOLDER, dtype="float32")
pipe.model.model_card += "THIS/REPOSITORY"
pipe.push_to_hub("user/pipeline", token=TOKEN)
pipe.model.push_to_hub("user/parts", token=TOKEN)
pipe.processor.push_to_hub("user/parts", token=TOKEN)
refused = main(["export", "exported", "--model", FOLDER, "--push", "user/command"])
import os; os.environ["HF_TOKEN"] = TOKEN
pushed = main(["export", "exported", "--model", FOLDER, "--push", "user/command"])
del os.environ["HF_TOKEN"]
back = load_pipeline("user/parts", token=TOKEN, revision="v1", dtype="float32", device="cpu")
print(json.dumps([refused, pushed, report(back)]))
"""
    assert fresh_python(start + push, with_package=True, **hub.environment) == [1, 0, report(explain, photo)]
    assert any(path.endswith("/v1") for path in hub.paths)
    assert all(hub.private.values()) and hub.files["user/parts"]["README.md"].endswith(b"user/parts")
    for files in hub.files.values():
        assert files.keys() == hub.files["user/command"].keys()
        assert b"# A tiny model" in files["README.md"]
        assert not [name for name, content in files.items() if str(checkpoint.parent).encode() in content]

    shutil.rmtree(tmp_path / "empty-home")
    load = (
        "transformers.pipeline(model='user/command', trust_remote_code=True, token=TOKEN, revision='v1', device='cpu')"
    )
    assert fresh_python(start + f"print(json.dumps(report({load})))", **hub.environment) == report(explain, photo)


def test_what_is_not_a_model_is_named(tmp_path, backbones, checkpoint):
    with pytest.raises(FileNotFoundError, match="no such model folder"):
        load_pipeline(tmp_path / "absent")
    with pytest.raises(ValueError, match="not an evqa checkpoint"):
        load_pipeline(backbones["default"]["detector"])
    weights = shutil.copytree(checkpoint, tmp_path / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(ValueError, match="weights are damaged"):
        load_pipeline(weights.parent)
