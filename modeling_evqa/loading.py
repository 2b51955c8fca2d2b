"""Load the default model, a checkpoint, an adapter or a plain vision-language model, from a folder or the Hub."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import is_mps_available
from safetensors import safe_open
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import GENERATION_CONFIG_NAME

from processing.processing_evqa import EvqaProcessor
from processing.tagger_evqa import TAGGER_FILES, PhraseTagger

from . import fast
from .adapters import WEIGHTS, attach_adapter, current_names, read_tensors
from .backbones import model_type, open_backbone
from .bases import Base, find_base
from .configuration_evqa import TASK, EvqaConfig
from .hub import fetch, is_folder
from .inputs_evqa import split_options
from .manifest import Manifest
from .modeling_evqa import EvqaModel
from .pickling import Source
from .pipeline_evqa import EvqaPipeline
from .presets import assemble, load_weights
from .saving_evqa import CARD, MANIFEST
from .storage import cached_build, files_digest

DEFAULT_MODEL = Path(__file__).parent / "weights"
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# Of `from_pretrained`. They reach the backbone alone.
VLM_OPTIONS = ("device_map", "max_memory", "offload_folder", "quantization_config", "attn_implementation")
HUB_OPTIONS = ("token", "cache_dir", "local_files_only")
GROUNDER_SETTINGS = ("box_threshold", "support_weights", "support_threshold", "support_penalty")
HEAD_PREFIX = "grounder.grounding_head."

Loaded = tuple[EvqaModel, EvqaProcessor]


def is_adapter(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def is_plain(folder: Path) -> bool:
    """Whether it holds someone else's model, rather than one of ours."""
    return not is_adapter(folder) and model_type(folder) != EvqaConfig.model_type


def model_folder(model: str | Path | None, revision: str | None = None, **hub: Any) -> Path:
    """Where a model's files are. One that is not supported is refused before its weights are downloaded."""
    if model is None:
        return DEFAULT_MODEL
    folder = fetch(model, revision, weights=False, **hub)
    if is_plain(folder):
        open_backbone(folder, model)
    return folder if is_folder(model) else fetch(str(model).partition("@")[0], folder.name, **hub)


def model_digest(folder: Path) -> str:
    """Tells models apart by their weights and settings, wherever they are kept."""
    patterns = [MANIFEST, "*config.json", "*/*config.json", "tokenizer.json", "*model*.safetensors"]
    patterns += ["chat_template.*", "backbone_processor/tokenizer.json", "phrase_tagger/*"]
    folders = [folder, DEFAULT_MODEL] if is_plain(folder) else [folder]  # which then has the shipped grounder
    return files_digest(file for own in folders for pattern in patterns for file in sorted(own.glob(pattern)))


def load_model(
    model: str | Path | None = None,
    *,
    dtype: str | torch.dtype = torch.float32,
    revision: str | None = None,
    **options: Any,
) -> Loaded:
    """A whole model, with any adapter merged in, and its processor.

    Args:
        model: As for `load_pipeline`.
        dtype: The precision that the weights load into; "auto" keeps the backbone's own.
        options: `token`, `cache_dir` and `local_files_only`, for the Hub; `device_map`, `quantization_config` and
            `attn_implementation`, for the backbone.
    """
    if unknown := options.keys() - {*HUB_OPTIONS, *VLM_OPTIONS}:
        raise TypeError(f"unknown options {sorted(unknown)}; choose among {[*HUB_OPTIONS, *VLM_OPTIONS]}")
    hub, vlm_options = _take(options, HUB_OPTIONS), _take(options, VLM_OPTIONS)
    dtype, folder = _parse_dtype(dtype), model_folder(model, revision, **hub)
    loaded, processor = _load_folder(folder, str(model), dtype, vlm_options, hub)
    processor.use_model(loaded)
    return loaded, processor


def _load_folder(folder: Path, name: str, dtype: Any, vlm_options: dict[str, Any], hub: dict[str, Any]) -> Loaded:
    if is_plain(folder):
        manifest = manifest_on_shipped_grounder({"vlm": {"name": name, "folder": str(folder)}})
        loaded, processor = load_bases(manifest, dtype, vlm_options, **hub)
        load_shipped_head(loaded, manifest)
        return loaded, processor
    if not is_adapter(folder):
        return _load_checkpoint(folder, dtype, vlm_options)
    base, processor = load_bases(Manifest.read(folder), dtype, vlm_options, **hub)
    read_companions(base, processor, folder)
    return _merged(attach_adapter(base, folder)), processor


def load_bases(
    manifest: Manifest, dtype: Any = torch.float32, vlm_options: dict[str, Any] | None = None, **hub: Any
) -> Loaded:
    """The model beneath an adapter, with the adapter's settings, from exactly the weights that it was trained on."""
    folders = {role: find_base(base, **hub) for role, base in manifest.bases.items()}
    if "checkpoint" in folders:
        model, processor = _load_checkpoint(folders["checkpoint"], dtype, vlm_options or {})
    else:
        head = manifest.grounder
        model, processor = assemble(folders, manifest.answer_labels, head, dtype=dtype, vlm_options=vlm_options)
    manifest.apply(model, processor)
    return model, processor


def read_companions(model: EvqaModel, processor: EvqaProcessor, adapter: Path) -> None:
    """What an adapter's folder may hold beside its weights: a card, generation settings and its phrase tagger."""
    model.read_companions(adapter / CARD, adapter / GENERATION_CONFIG_NAME)
    if processor.grounding and (adapter / "phrase_tagger").is_dir():
        processor.grounding.tagger = PhraseTagger.from_files(*(adapter / "phrase_tagger" / f for f in TAGGER_FILES))


def _load_checkpoint(folder: Path, dtype: Any, vlm_options: dict[str, Any]) -> Loaded:
    processor = EvqaProcessor.from_pretrained(folder)
    return load_weights(EvqaModel, folder, dtype=dtype, **vlm_options), processor


def _merged(adapted: Any) -> EvqaModel:
    model = adapted.get_base_model()
    is_quantised = any(getattr(module, "is_quantized", False) for module in model.modules())
    if is_quantised or any(weight.is_meta for weight in model.parameters()):  # rounding would lose the adapter
        model.has_unmerged_adapter = True
        return model.eval()
    return adapted.merge_and_unload().eval().requires_grad_(True)


# The shipped grounder, apart from the shipped LoRA


def manifest_on_shipped_grounder(bases: dict[str, Base]) -> Manifest:
    """For untrained backbones. They get the shipped detector, unless they name one, and the head that fits it."""
    shipped = Manifest.read(DEFAULT_MODEL)
    manifest = Manifest(bases | {"detector": bases.get("detector") or shipped.bases["detector"]})
    if _fits_shipped_head(manifest, shipped):
        manifest.grounder = dict(shipped.grounder)
        manifest.config = {name: value for name, value in shipped.config.items() if name in GROUNDER_SETTINGS}
        manifest.processor = {"use_findings": "vlm" in bases}
    return manifest


def load_shipped_head(model: EvqaModel, manifest: Manifest) -> None:
    """For a model from `manifest_on_shipped_grounder`. Any input from the decoder stays as it starts, silent."""
    if model.grounder is not None and _fits_shipped_head(manifest, Manifest.read(DEFAULT_MODEL)):
        tensors = current_names(model, read_tensors(DEFAULT_MODEL / WEIGHTS))
        head = {name.removeprefix(HEAD_PREFIX): t for name, t in tensors.items() if name.startswith(HEAD_PREFIX)}
        model.grounder.grounding_head.load_state_dict(model.grounder.grounding_head.state_dict() | head)


def _fits_shipped_head(manifest: Manifest, shipped: Manifest) -> bool:
    has_same_detector = manifest.bases["detector"]["sha256"] == shipped.bases["detector"]["sha256"]
    return has_same_detector and not shipped.grounder.get("reads_decoder")


# The pipeline


def load_pipeline(
    model: str | Path | None = None,
    *,
    device: str | int | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    revision: str | None = None,
    batch_size: int | None = None,
    **options: Any,
) -> EvqaPipeline:
    """The `explainable-vqa` pipeline.

    Args:
        model: A checkpoint, an adapter or a plain image-text-to-text chat model, as a folder, a Hub id or
            `ID@REVISION`. None is the default model.
        device: None picks CUDA or Apple's MPS where present.
        dtype: Runs plain torch at that precision. None takes the fastest path for the hardware.
        options: Those of `load_model`, and defaults for the options of a call.
    """
    # No token: a pickle may be stored, and the files are cached by then.
    again = {name: value for name, value in options.items() if name != "token"}
    hub, vlm_options = _take(options, HUB_OPTIONS), _take(options, VLM_OPTIONS)
    split_options(options)
    if device is not None and "device_map" in vlm_options:
        raise ValueError("pass device or device_map, not both")
    place, precision = pick_device(device), _parse_dtype(dtype or "auto")
    folder = model_folder(model, revision, **hub)
    if precision == "auto" and not vlm_options and _can_compile(folder, place, hub):
        loaded, processor = _load_compiled(folder, hub)
    else:
        if precision == "auto":
            precision = (
                torch.bfloat16 if place.type == "cuda" and torch.cuda.is_bf16_supported(False) else torch.float32
            )
        if place.type != "cpu" or "quantization_config" in vlm_options:
            vlm_options.setdefault("device_map", place)
        loaded, processor = load_model(folder, dtype=precision, **hub, **vlm_options)
    where = None if hasattr(loaded, "hf_device_map") else loaded.device
    pipe = EvqaPipeline(model=loaded, processor=processor, task=TASK, device=where, batch_size=batch_size, **options)
    load_again = partial(load_pipeline, str(folder), device=device, dtype=dtype, batch_size=batch_size, **again)
    pipe.source = Source(pipe, load_again, folder)
    return pipe


def pick_device(device: str | int | torch.device | None) -> torch.device:
    if device is None or device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if is_mps_available() else "cpu")
    if str(device).lstrip("-").isdigit():
        device = "cpu" if int(str(device)) < 0 else f"cuda:{device}"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError):
        raise ValueError(f"the device {device} is not available here") from None


def _parse_dtype(dtype: str | torch.dtype) -> Any:
    if dtype not in ("auto", *DTYPES, *DTYPES.values()):
        raise ValueError(f"dtype is one of {', '.join(DTYPES)}, not {dtype!r}")
    return DTYPES.get(str(dtype), dtype)


def _take(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    taken = {name: options.pop(name, None) for name in names}
    return {name: value for name, value in taken.items() if value is not None}


def _can_compile(folder: Path, device: torch.device, hub: dict[str, Any]) -> bool:
    if not fast.is_available(device):
        return False
    config = _vlm_config(folder, hub)
    if not (is_supported := config is not None and fast.supports(config)):
        _say_once("The fast path is for SmolVLM backbones, so this model runs on plain torch.")
    return is_supported


def _vlm_config(folder: Path, hub: dict[str, Any]) -> PreTrainedConfig | None:
    """None for the `paper` preset's backbones."""
    if is_adapter(folder):
        bases = Manifest.read(folder).bases
        base = bases.get("checkpoint") or bases.get("vlm")
        return _vlm_config(find_base(base, verify=False, **hub), hub) if base else None
    if is_plain(folder):
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)
    return EvqaConfig.from_pretrained(folder).vlm_config


@cache
def _say_once(message: str) -> None:
    print(message, file=sys.stderr)


def _load_compiled(folder: Path, hub: dict[str, Any]) -> Loaded:
    def build(target: Path) -> None:
        print("Preparing this model for your processor, once. It takes under a minute.", file=sys.stderr)
        model, processor = load_model(folder, **hub)
        if not _is_whole_in_float32(folder):
            # Loaded from a file, the weights that the runtime stands in for stay on disk until something reads them.
            model.save_pretrained(target / "merged")
            processor.save_pretrained(target / "merged")
        fast.convert(model, processor, target)
        del model
        gc.collect()

    built = cached_build("models", f"{model_digest(folder)} {fast.build_key()}", build)
    parts = fast.Build(built)
    with ThreadPoolExecutor(1) as beside:
        compiled = beside.submit(parts.compile)
        model, processor = load_model(built / "merged" if (built / "merged").exists() else folder)
        model.runtime = fast.Runtime(model, parts)
        compiled.result()
    model.read_companions(None if is_plain(folder) else folder / CARD, None)
    return model, processor


def _is_whole_in_float32(folder: Path) -> bool:
    if is_adapter(folder) or is_plain(folder):
        return False
    kinds = set()
    for file in folder.glob("model*.safetensors"):
        with safe_open(file, "pt") as stored:
            kinds |= {stored.get_slice(name).get_dtype() for name in stored.keys()}  # noqa: SIM118
    return not kinds & {"F16", "BF16"}
