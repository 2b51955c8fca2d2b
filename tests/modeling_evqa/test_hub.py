"""Downloads and pushes, by the real client against a mock Hub. It reads its address once, so each is a new process."""

from pathlib import Path

from modeling_evqa import load_pipeline
from tests.mock_hub import CONVERTED, TOKEN

START = "import json, modeling_evqa, transformers\nfrom evqa_cli.main import main\n"


def files_of(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()
    }


def test_a_pushed_adapter_opens_through_transformers(hub, adapter, photo, fresh_python):
    hub.files["user/adapter"] = files_of(adapter)
    code = f"""
pipe = transformers.pipeline("explainable-vqa", model="user/adapter", device="cpu")
model = transformers.AutoModel.from_pretrained("user/adapter", revision="v1")
sums = {{sum(weight.sum().item() for weight in one.parameters()) for one in (model, pipe.model)}}
print(json.dumps([pipe({str(photo)!r}, "Why?"), len(sums) == 1]))
"""
    expected = load_pipeline(adapter, dtype="float32", device="cpu")(photo, "Why?")
    assert fresh_python(START + code, with_package=True, HF_TOKEN=TOKEN, **hub.environment) == [expected, True]


def test_no_route_publishes_unasked(hub, checkpoint, fresh_python):
    hub.files["user/public"], hub.private["user/public"] = {}, False
    code = f"""
pipe, refusals = modeling_evqa.load_pipeline({str(checkpoint)!r}, dtype="float32"), []
for part in (pipe, pipe.model, pipe.processor):
    for push in (lambda: part.push_to_hub("user/public"), lambda: part.save_pretrained("x", push_to_hub=True)):
        try:
            push()
        except ValueError as error:
            refusals.append("push_to_hub" in str(error) or "private=False" in str(error))
export = ["export", "exported", "--model", {str(checkpoint)!r}, "--push"]
statuses = [main([*export, "user/public"]), main([*export, "user/asked", "--public"])]
pipe.push_to_hub("user/also-asked", private=False)
print(json.dumps([refusals, statuses]))
"""
    assert fresh_python(START + code, with_package=True, HF_TOKEN=TOKEN, **hub.environment) == [[True] * 6, [1, 0]]
    assert hub.files["user/public"] == {} and not any(hub.private.values())
    assert "model.safetensors" in hub.files["user/asked"].keys() & hub.files["user/also-asked"].keys()


def test_the_paper_preset_takes_converted_weights_and_then_outlasts_a_stalling_hub(
    hub, backbones, squares, photo, fresh_python, tmp_path
):
    clip = files_of(backbones["paper"]["image_encoder"])
    hub.converted["open/clip"] = {"model.safetensors": clip.pop("model.safetensors")}
    hub.files["open/clip"] = clip | {"pytorch_model.bin": b"never to be opened"}
    hub.files["open/gpt2"] = files_of(backbones["paper"]["decoder"])
    hub.files["open/large"] = {"config.json": b'{"model_type": "gpt2"}', "model.safetensors": b"never to be fetched"}
    chosen = "image_encoder=open/clip,question_encoder=open/clip,decoder=open/gpt2@v1"
    train = ["train", str(squares), "--out", "out", "--preset", "paper", "--backbones", chosen, "--no-grounding"]
    code = (
        f"print([main({[*train, '--max-steps', '1']}), main(['ask', {str(photo)!r}, 'Why?', '--model', 'open/large'])])"
    )
    environment = {"with_package": True, "HF_TOKEN": TOKEN, **hub.environment}
    assert fresh_python(START + code, **environment) == [0, 1]
    assert (
        CONVERTED in (tmp_path / "out/evqa_adapter.json").read_text()
        and "/api/models/open/gpt2/revision/v1" in hub.paths
    )
    assert not [path for path in hub.paths if path.endswith(".bin") or ("large" in path and "safetensors" in path)]

    hub.stalls, hub.paths = True, []
    code = f"""
modeling_evqa.hub.HUB_SECONDS = 0.2
print([main(['ask', {str(photo)!r}, 'Why?', '--model', model]) for model in ('out', 'open/absent')])
"""
    assert fresh_python(START + code, **environment) == [0, 1]
    assert [path for path in hub.paths if "open/" in path] == [
        "/api/models/open/absent"
    ]  # cached backbones ask nothing
