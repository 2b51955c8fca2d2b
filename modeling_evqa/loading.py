"""Load the default model, a checkpoint or an adapter, from a folder or the Hub."""

import gc
import json
import sys
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import is_mps_available
from safetensors import SafetensorError

from processing.processing_evqa import EvqaProcessor

from . import runtime
from .adapters import MANIFEST, Manifest, attach_adapter, fetch, load_bases
from .configuration_evqa import TASK
from .modeling_evqa import EvqaModel
from .pipeline_evqa import EvqaPipeline
from .storage import cached_build, files_digest

DEFAULT_MODEL = Path(__file__).parent / "weights"
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def model_folder(model: str | Path | None, **hub: Any) -> Path:
    folder = DEFAULT_MODEL if model is None else fetch(model, **hub)
    if (folder / MANIFEST).exists():
        return folder
    config = folder / "config.json"
    if not config.exists() or json.loads(config.read_text(encoding="utf-8")).get("model_type") != "evqa":
        raise ValueError(f"{model}: not an evqa checkpoint or adapter")
    return folder


def model_digest(folder: Path) -> str:
    """Tells models apart by their weights and settings, wherever they are kept."""
    patterns = (MANIFEST, "*config.json", "*/*config.json", "tokenizer.json", "*model*.safetensors")
    return files_digest(file for pattern in patterns for file in sorted(folder.glob(pattern)))


def load_model(
    model: str | Path | None = None, *, dtype: Any = torch.float32, revision: str | None = None, **hub: Any
) -> tuple[EvqaModel, EvqaProcessor]:
    """A whole model, with any adapter merged in, and its processor. `hub` takes `token`, `cache_dir` and the like."""
    folder = model_folder(model, revision=revision, **hub)
    if not (folder / MANIFEST).exists():
        try:
            whole, report = EvqaModel.from_pretrained(
                folder, dtype=dtype, use_safetensors=True, output_loading_info=True
            )
        except SafetensorError as error:
            raise ValueError(f"{model}: its weights are damaged ({error})") from None
        if report["missing_keys"]:
            raise ValueError(f"{model}: its weights lack {min(report['missing_keys'])}")
        return whole, EvqaProcessor.from_pretrained(folder)
    base, processor = load_bases(Manifest.read(folder), **hub)
    merged = attach_adapter(base, folder).merge_and_unload().eval().requires_grad_(True)
    if dtype != torch.float32:
        for name, weight in merged.named_parameters():  # as `from_pretrained` does: not the buffers, nor this head
            weight.data = weight.data if name.startswith("grounding_head") else weight.data.to(dtype)
    return merged, processor


def load_pipeline(
    model: str | Path | None = None,
    *,
    device: str | int | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    token: str | bool | None = None,
    revision: str | None = None,
    cache_dir: str | Path | None = None,
    local_files_only: bool = False,
    **options: Any,
) -> EvqaPipeline:
    """The `explainable-vqa` pipeline.

    Args:
        model: A checkpoint or adapter, as a folder or a Hub id. None is the default model.
        device: None picks CUDA or Apple's MPS where present.
        dtype: Runs plain torch at that precision. None takes the fastest path for the hardware.
        options: `batch_size`, and defaults for the options of a call.
    """
    hub: dict[str, Any] = {"token": token, "cache_dir": cache_dir, "local_files_only": local_files_only}
    device = pick_device(device)
    if dtype not in (None, "auto", *DTYPES, *DTYPES.values()):
        raise ValueError(f"dtype is one of {', '.join(DTYPES)}, not {dtype!r}")
    folder = model_folder(model, revision=revision, **hub)
    if dtype in (None, "auto") and runtime.is_available(device):
        loaded, processor = _load_compiled(folder, hub)
    else:
        fastest = torch.bfloat16 if device.type == "cuda" and torch.cuda.is_bf16_supported(False) else torch.float32
        chosen = dtype if isinstance(dtype, torch.dtype) else DTYPES.get(str(dtype), fastest)
        loaded, processor = load_model(folder, dtype=chosen, **hub)
    return EvqaPipeline(model=loaded.to(device), processor=processor, task=TASK, device=device, **options)


def pick_device(device: str | int | torch.device | None) -> torch.device:
    if device is None or device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if is_mps_available() else "cpu")
    if str(device).lstrip("-").isdigit():
        device = "cpu" if int(str(device)) < 0 else f"cuda:{device}"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError):
        raise ValueError(f"the device {device} is not available here") from None


def _load_compiled(folder: Path, hub: dict[str, Any]) -> tuple[EvqaModel, EvqaProcessor]:
    is_adapter = (folder / MANIFEST).exists()

    def build(target: Path) -> None:
        print("Preparing this model for your processor, once. It takes under a minute.", file=sys.stderr)
        model, processor = load_model(folder, **hub)
        if is_adapter:
            # Loaded from a file, the weights that the runtime stands in for stay on disk until something reads them.
            model.save_pretrained(target / "merged")
            processor.save_pretrained(target / "merged")
        runtime.convert(model, processor, target)

    built = cached_build("models", f"{model_digest(folder)} {runtime.build_key()}", build)
    gc.collect()
    model, processor = load_model(built / "merged" if is_adapter else folder)
    if (folder / "README.md").exists():
        model.model_card = (folder / "README.md").read_text(encoding="utf-8")
    model.runtime = runtime.Runtime(model, built)
    return model, processor
