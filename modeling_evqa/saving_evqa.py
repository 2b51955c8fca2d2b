"""Saving, loading and pushing `EvqaModel`, with its model card and its generation settings."""

import copy
import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import torch
from huggingface_hub import HfApi
from transformers import GenerationConfig, PreTrainedModel
from transformers.utils import GENERATION_CONFIG_NAME, cached_file

from .configuration_evqa import FORMAT_VERSION, EvqaConfig
from .fusion_evqa import FusionConfig
from .migration_evqa import renamed_tensors

HUB_ARGUMENTS = ("cache_dir", "local_files_only", "revision", "subfolder", "token")
MANIFEST = "evqa_adapter.json"
CARD = "README.md"
REPOSITORY_PLACEHOLDER = "THIS/REPOSITORY"
# A tensor in every adapter that `evqa train` writes. evqa's loader removes it, so the model sees it only from others.
ADAPTER_MARK = "load_with_evqa"
NEVER_QUANTISED = ["grounder", "alignment_head", "answer_head", "vlm.cross_modal", "lm_head"]
FEWEST_HALVED = 2**17  # numbers in a tensor; smaller ones, such as the heads', take little room


class SavedModel(PreTrainedModel):
    model_card: str | None = None
    adapter_loader: ClassVar[Callable[..., Any] | None] = None  # the installed package sets it

    def __init__(self, config: EvqaConfig) -> None:
        super().__init__(config)
        self.generation_config = GenerationConfig()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        name, hub = pretrained_model_name_or_path, {key: kwargs[key] for key in HUB_ARGUMENTS if key in kwargs}

        def find(file: str) -> str | None:
            quiet = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
            return cached_file(name, file, **hub, **quiet)

        if cls.adapter_loader and find(MANIFEST):
            return cls.adapter_loader(name, **kwargs)
        if not isinstance(kwargs.get("config"), EvqaConfig) and not hasattr(kwargs.get("config"), "vlm_config"):
            dtypes = {key: kwargs.pop(key) for key in ("dtype", "torch_dtype", "quantization_config") if key in kwargs}
            source = kwargs.pop("config", None) or name
            config, kwargs = cls.config_class.from_pretrained(source, return_unused_kwargs=True, **kwargs)
            kwargs |= hub | dtypes | {"config": config}
        is_format_1 = kwargs["config"].format_version == 1
        if is_format_1:
            kwargs |= _format_1_options(copy.deepcopy(kwargs["config"]), find)
        if kwargs.get("quantization_config") is not None:
            kwargs["quantization_config"] = backbone_only(kwargs["quantization_config"])
        generation_config = kwargs.pop("generation_config", None)

        loaded = super().from_pretrained(name, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model.read_companions(find(CARD), find(GENERATION_CONFIG_NAME))
        model.generation_config = generation_config or model.generation_config
        return loaded

    def read_companions(self, card: str | Path | None, generation_config: str | Path | None) -> None:
        if card and Path(card).exists():
            self.model_card = Path(card).read_text(encoding="utf-8")
        if generation_config and Path(generation_config).exists():
            self.generation_config = GenerationConfig.from_dict(json.loads(Path(generation_config).read_bytes()))

    def save_pretrained(self, save_directory: Any, *args: Any, push_to_hub: bool = False, **kwargs: Any) -> None:
        if push_to_hub:
            raise ValueError("use push_to_hub(repo_id), which keeps the repository private unless you say otherwise")
        if getattr(self, "has_unmerged_adapter", False):
            raise ValueError("an adapter cannot be merged into quantised or offloaded weights; load it without either")
        # Under the modules' own names, which are format 2's whatever files the weights came from.
        super().save_pretrained(save_directory, *args, **kwargs | {"save_original_format": False})
        folder = Path(save_directory)
        # Not by its own `save_pretrained`, which refuses a length penalty where the beams are set in the config.
        self.generation_config.to_json_file(folder / GENERATION_CONFIG_NAME)
        for file in folder.glob("model*.safetensors"):  # safetensors writes for the owner alone, whatever the umask
            with suppress(PermissionError):  # some file systems have no modes
                shutil.copymode(folder / GENERATION_CONFIG_NAME, file)
        if self.model_card and not (folder / CARD).exists():
            (folder / CARD).write_text(self.model_card, encoding="utf-8")

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """A new repository is private, and a public one is refused, unless `private=False`."""
        return push(self.save_pretrained, repo_id, **options)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if prefix + ADAPTER_MARK in state_dict:
            raise ValueError(
                "this adapter belongs on the backbones that it names, with its own prompt and settings, and would give"
                " another model here. Load it with modeling_evqa.load_model(ADAPTER) or AutoModel.from_pretrained"
            )
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def push(
    save: Callable[..., Any],
    repo_id: str,
    private: bool | None = None,
    token: str | bool | None = None,
    max_shard_size: int | str = "50GB",
    **commit: Any,
) -> Any:
    """Upload what `save` writes. The processor has its own copy of this rule, since saved code cannot import it."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
    if private is not False and not api.model_info(repo_id).private:
        raise ValueError(f"{repo_id}: this repository is public. To publish, pass private=False")
    if (branch := commit.get("revision")) and not branch.startswith("refs/pr"):
        api.create_branch(repo_id, branch=branch, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        save(folder, max_shard_size=max_shard_size)
        if (card := Path(folder, CARD)).exists():
            card.write_bytes(card.read_bytes().replace(REPOSITORY_PLACEHOLDER.encode(), repo_id.encode()))
        return api.upload_folder(repo_id=repo_id, folder_path=folder, **commit)


def stored_in_half(model: PreTrainedModel) -> dict[str, torch.Tensor]:
    """A `state_dict` for `save_pretrained`, of half the size. The config's dtype, in which it loads, stays the same."""
    halves: dict[int, torch.Tensor] = {}  # by address, so that tied weights stay tied
    state = model.state_dict()
    for name, tensor in state.items():
        is_large = tensor.is_floating_point() and tensor.numel() >= FEWEST_HALVED
        if is_large and tensor.abs().max() <= torch.finfo(torch.float16).max:
            state[name] = halves.setdefault(tensor.data_ptr(), tensor.half())
    return state


def backbone_only(quantization_config: Any) -> Any:
    """A copy that leaves the detector and the heads as they are."""
    config = copy.deepcopy(quantization_config)
    for setting in ("llm_int8_skip_modules", "modules_to_not_convert", "skip_modules"):
        if hasattr(config, setting):
            setattr(config, setting, [*(getattr(config, setting) or ()), *NEVER_QUANTISED])
    return config


def _format_1_options(config: EvqaConfig, find: Callable[[str], str | None]) -> dict[str, Any]:
    vlm = config.vlm_config
    if vlm.model_type != FusionConfig.model_type:  # format 1 placed the photo itself, so only its tokenizer knows
        if not (tokenizer := find("tokenizer.json")):
            raise OSError("a checkpoint of format 1 needs the tokenizer.json that was saved with it")
        added = json.loads(Path(tokenizer).read_bytes())["added_tokens"]
        vlm.image_token_id = next(token["id"] for token in added if token["content"] == "<image>")
    config.format_version = FORMAT_VERSION
    return {"config": config, "key_mapping": renamed_tensors(vlm.model_type)}
