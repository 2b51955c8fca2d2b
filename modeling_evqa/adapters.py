"""Adapter folders: LoRA and the heads, with a manifest that names the frozen weights beneath them."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError
from huggingface_hub.utils import httpx, tqdm
from safetensors import SafetensorError
from safetensors.torch import load_file

from processing.atomic import write_atomically
from processing.processing_evqa import EvqaProcessor

from .configuration_evqa import FORMAT_VERSION
from .modeling_evqa import EvqaModel
from .presets import assemble

MANIFEST = "evqa_adapter.json"
WEIGHTS = "adapter_model.safetensors"
HEADS = ("alignment_head", "answer_head", "cross_modal", "grounding_head")
LORA_TARGETS = r"decoder\..*\.([qkvo]_proj|(gate|up|down)_proj|c_attn|c_proj|c_fc)"
MODEL_FILES = ["*.json", "*.txt", "*.model", "README.md", "model*.safetensors"]


@dataclass
class Manifest:
    """`bases` maps a backbone's role, or "checkpoint", to its `name`, `sha256` and, from the Hub, `revision`.

    `config` and `processor` are the settings that differ from the bases' own.
    """

    bases: dict[str, dict[str, str]]
    answer_labels: list[str] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    processor: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            fields = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            if fields["format_version"] <= FORMAT_VERSION:
                return cls(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{folder / MANIFEST}: damaged ({error})") from None
        raise ValueError(f"{folder}: this adapter has format {fields['format_version']}; upgrade evqa to read it")

    def write(self, folder: Path) -> None:
        write_atomically(folder / MANIFEST, json.dumps(asdict(self), indent=2).encode() + b"\n")

    def apply(self, model: Any, processor: EvqaProcessor) -> None:
        model.config.update(self.config)
        for name, value in self.processor.items():
            setattr(processor, name, value)


class _SlowDownloadBar(tqdm):
    """Stays hidden while files come from the cache."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"delay": 1})


def fetch(name: str | Path, **hub: Any) -> Path:
    """The folder that holds a model: its own, or a download from the Hub, without code or pickles."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser().resolve()
    try:
        files: dict[str, Any] = {"allow_patterns": [*MODEL_FILES, WEIGHTS], "ignore_patterns": "onnx/*"}
        return Path(snapshot_download(str(name), tqdm_class=_SlowDownloadBar, **files | hub))
    except HFValidationError:
        raise FileNotFoundError(f"{name}: no such model folder") from None
    except (HfHubHTTPError, LocalEntryNotFoundError, httpx.HTTPError) as error:
        cause = next((line for line in str(error).splitlines() if line), type(error).__name__)
        raise OSError(f"{name}: not a folder, and not available from the Hub ({cause})") from None


def describe_base(name: str, **hub: Any) -> dict[str, str]:
    """A manifest's entry for these weights."""
    folder = fetch(name, **hub)
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise ValueError(f"{name}: has no safetensors weights, and pickled ones are never loaded")
    digests = [_sha256(file, file.stat().st_ctime_ns) for file in files]
    place = {"name": str(folder)} if Path(name).expanduser().is_dir() else {"name": name, "revision": folder.name}
    return place | {"sha256": "+".join(digests)}


@cache
def _sha256(file: Path, changed_at: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def load_bases(manifest: Manifest, **hub: Any) -> tuple[EvqaModel, EvqaProcessor]:
    """The model beneath an adapter, in float32, from exactly the weights that it was trained on."""
    folders = {role: str(_verified(base, **hub)) for role, base in manifest.bases.items()}
    if checkpoint := folders.get("checkpoint"):
        model = EvqaModel.from_pretrained(checkpoint, dtype=torch.float32, use_safetensors=True)
        processor = EvqaProcessor.from_pretrained(checkpoint)
    else:
        model, processor = assemble(folders, manifest.answer_labels)
    manifest.apply(model, processor)
    return model, processor


def _verified(base: dict[str, str], **hub: Any) -> Path:
    # The main branch first: it is what users have cached, and all that some mirrors serve.
    for revision in dict.fromkeys([None, base.get("revision")]):
        folder = fetch(base["name"], revision=revision, **hub)
        if describe_base(str(folder))["sha256"] == base["sha256"]:
            return folder
    raise ValueError(f"{base['name']}: its weights are not those that this adapter was trained on")


def lora_config(model: EvqaModel, rank: int = 16, alpha: int | None = None) -> Any:
    """A `peft.LoraConfig` that adapts the decoder alone and trains the small heads in full."""
    from peft import LoraConfig

    present = {name.rpartition(".")[2] for name, _ in model.named_modules()}
    return LoraConfig(
        r=rank,
        lora_alpha=alpha or 2 * rank,
        target_modules=LORA_TARGETS,
        modules_to_save=[head for head in HEADS if head in present],
        fan_in_fan_out=model.config.text_config.model_type == "gpt2",
    )


def attach_adapter(model: EvqaModel, folder: Path) -> Any:
    """A `peft.PeftModel` with the folder's LoRA and heads, ready to go on training."""
    from peft import get_peft_model

    saved = json.loads((folder / "adapter_config.json").read_text(encoding="utf-8"))
    adapted = get_peft_model(model, lora_config(model, saved["r"], saved["lora_alpha"]))
    load_adapter_weights(adapted, folder / WEIGHTS)
    if (folder / "README.md").exists():
        model.model_card = (folder / "README.md").read_text(encoding="utf-8")
    return adapted


def adapter_weights(adapted: Any) -> dict[str, torch.Tensor]:
    from peft import get_peft_model_state_dict

    weights = get_peft_model_state_dict(adapted, save_embedding_layers=False)
    return {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}


def load_adapter_weights(adapted: Any, file: Path) -> None:
    from peft import set_peft_model_state_dict

    try:
        weights = load_file(file)
    except SafetensorError as error:
        raise ValueError(f"{file}: damaged ({error})") from None
    # peft would leave a missing tensor at its initial value, and say nothing.
    if missing := adapter_weights(adapted).keys() - weights.keys():
        raise ValueError(f"{file}: lacks {len(missing)} tensors, such as {min(missing)}")
    set_peft_model_state_dict(adapted, weights)
