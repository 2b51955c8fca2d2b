"""Keeps the model card with the weights, as the README of every folder and repository."""

from pathlib import Path
from typing import Any

from transformers import PreTrainedModel
from transformers.utils import cached_file

HUB_ARGUMENTS = ("cache_dir", "local_files_only", "revision", "subfolder", "token")


class ModelWithCard(PreTrainedModel):
    model_card: str | None = None

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        hub = {name: kwargs[name] for name in HUB_ARGUMENTS if name in kwargs}
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        quiet = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
        if card := cached_file(pretrained_model_name_or_path, "README.md", **hub, **quiet):
            (loaded[0] if isinstance(loaded, tuple) else loaded).model_card = Path(card).read_text(encoding="utf-8")
        return loaded

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        super().save_pretrained(save_directory, *args, **kwargs)
        if not Path(save_directory, "README.md").exists():
            self._write_card(save_directory)

    def _upload_modified_files(self, working_dir: Any, *args: Any, **kwargs: Any) -> Any:
        self._write_card(working_dir)  # `push_to_hub` has just put its own stub there
        return super()._upload_modified_files(working_dir, *args, **kwargs)

    def _write_card(self, folder: Any) -> None:
        if self.model_card:
            Path(folder, "README.md").write_text(self.model_card, encoding="utf-8")
