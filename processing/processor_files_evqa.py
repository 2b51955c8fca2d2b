"""Saving, loading and pushing `EvqaProcessor`. The base class cannot hold another processor, or leave a part out."""

import json
import tempfile
from dataclasses import fields
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, snapshot_download
from transformers import ProcessorMixin

from .backbones_evqa import backbone_from_format_1, load_backbone_processor
from .chat_evqa import FORMAT_1_PROMPTS
from .phrasing_evqa import GroundingProcessor
from .prompts_evqa import Prompts

PROMPT_SETTINGS = [setting.name for setting in fields(Prompts) if setting.name != "tokenizer"]
SETTINGS = ("ground_on", "image_splitting", "use_findings", "clues", *PROMPT_SETTINGS)
SETTINGS_FILE = "processor_config.json"
BACKBONE_FOLDER = "backbone_processor"
HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "revision", "token")
HUB_FILES = [SETTINGS_FILE, "tokenizer*", *(f"*{part}/*" for part in ("_processor", "_tokenizer", "phrase_tagger"))]


class SavedProcessor(ProcessorMixin):
    backbone: ProcessorMixin
    grounding: GroundingProcessor | None

    def to_dict(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in SETTINGS}
        settings |= {"grounding": self.grounding and self.grounding.settings, "processor_class": type(self).__name__}
        return settings | ({"auto_map": self.auto_map} if hasattr(self, "auto_map") else {})

    def save_pretrained(self, save_directory: str | Path, push_to_hub: bool = False, **kwargs: Any) -> list[str]:
        if push_to_hub:
            raise ValueError("use push_to_hub(repo_id), which uploads the processor's folders too")
        self.backbone.save_pretrained(Path(save_directory, BACKBONE_FOLDER))
        if self.grounding:
            self.grounding.save_pretrained(save_directory)
        return super().save_pretrained(str(save_directory), **kwargs)

    def push_to_hub(self, repo_id: str, *, private: bool | None = None, token: Any = None, **commit: Any) -> Any:
        """A new repository is private, and a public one is refused, unless `private=False`."""
        repo_id = open_repository(repo_id, private, token)
        api = HfApi(token=token)
        if (branch := commit.get("revision")) and not branch.startswith("refs/pr"):
            api.create_branch(repo_id, branch=branch, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return api.upload_folder(repo_id=repo_id, folder_path=folder, **commit)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path, **kwargs: Any) -> Any:
        """Keywords that name a setting override the saved one."""
        folder = _local_folder(str(pretrained_model_name_or_path), kwargs)
        try:
            saved = json.loads((folder / SETTINGS_FILE).read_bytes())
        except ValueError as error:
            raise ValueError(f"{folder / SETTINGS_FILE}: damaged ({error})") from None
        is_format_1 = "parts" in saved
        try:
            if is_format_1:
                saved = _from_format_1(saved)
                backbone = backbone_from_format_1(folder, saved["prefix_length"])
            else:
                backbone = load_backbone_processor(folder / BACKBONE_FOLDER)
            if bool(saved["answer_labels"]) != hasattr(backbone, "question_tokenizer"):
                raise OSError("no question tokenizer")
        except (OSError, ValueError) as error:
            cause = "its backbone's processor is missing or damaged"
            raise OSError(f"{pretrained_model_name_or_path}: {cause}") from error
        grounding = saved["grounding"] and GroundingProcessor.from_pretrained(
            folder, saved["grounding"], has_tagger=not is_format_1
        )
        return cls(backbone, grounding, **{name: value for name, value in (saved | kwargs).items() if name in SETTINGS})


def open_repository(repo_id: str, private: bool | None, token: Any = None) -> str:
    """The full id of a repository to push to, which is created if need be. Only `private=False` publishes."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
    if private is not False and not api.model_info(repo_id).private:
        raise ValueError(f"{repo_id}: this repository is public. To publish, pass --public, or private=False in Python")
    return repo_id


def _local_folder(name: str, options: dict[str, Any]) -> Path:
    subfolder = options.get("subfolder") or ""
    if not Path(name).is_dir():
        hub = {key: options[key] for key in HUB_ARGUMENTS if key in options}
        name = snapshot_download(name, allow_patterns=[Path(subfolder, file).as_posix() for file in HUB_FILES], **hub)
    return Path(name, subfolder)


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    queries = {name: saved[name] for name in ("query_template", "max_query_tokens")}
    photo_start = saved["prompt_start"] + ("" if saved["answer_labels"] else "<image>")
    grounding = queries if "detector_tokenizer" in saved["parts"] else None
    return FORMAT_1_PROMPTS | saved | {"photo_start": photo_start, "grounding": grounding}
