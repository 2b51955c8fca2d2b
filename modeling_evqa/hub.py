"""Fetching a model's files from a folder or the Hub, without code or pickles."""

from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, is_offline_mode, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError
from huggingface_hub.utils import httpx, tqdm
from transformers.safetensors_conversion import previous_pr

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "README.md"]
WEIGHT_FILES = ["model*.safetensors", "adapter_model.safetensors", "phrase_tagger/*"]
HUB_SECONDS = 10  # after which a Hub that has not answered counts as down
CONVERSION_TITLE, CONVERTER = "Adding `safetensors` variant of this model", "SFconvertbot"


class _SlowDownloadBar(tqdm):
    """Stays hidden while files come from the cache."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"delay": 1})


def is_folder(name: str | Path) -> bool:
    return Path(name).expanduser().is_dir()


def fetch(name: str | Path, revision: str | None = None, weights: bool = True, **hub: Any) -> Path:
    """The folder that holds a model: its own, or a download of `NAME` or `NAME@REVISION`.

    `hub` takes `token`, `cache_dir` and `local_files_only`.
    """
    if is_folder(name):
        return Path(name).expanduser().resolve()
    repo, _, own_revision = str(name).partition("@")
    if own_revision and revision not in (None, own_revision):
        raise ValueError(f"{name}: names its revision, so it cannot also have the revision {revision}")
    revision = own_revision or revision
    try:
        hub["local_files_only"] = hub.get("local_files_only") or not _hub_answers(repo, revision, hub.get("token"))
        folder = _download(repo, revision, SMALL_FILES + (WEIGHT_FILES if weights else []), hub)
        if weights and not revision and not any(folder.glob("*.safetensors")):
            conversion = _safetensors_conversion(repo, folder, hub)
            return _download(repo, conversion, SMALL_FILES + WEIGHT_FILES, hub) if conversion else folder
        return folder
    except HFValidationError:
        raise FileNotFoundError(f"{name}: no such model folder") from None
    except (HfHubHTTPError, LocalEntryNotFoundError, httpx.HTTPError) as error:
        cause = next((line for line in str(error).splitlines() if line), type(error).__name__)
        cause = "it cannot be reached, and the model is not cached" if hub.get("local_files_only") else cause
        raise OSError(f"{name}: not a folder, and not available from the Hub ({cause})") from None


def _hub_answers(repo: str, revision: str | None, token: Any) -> bool:
    """`snapshot_download` would wait for ever."""
    if is_offline_mode():
        return False
    try:
        HfApi().model_info(repo, revision=revision, token=token, timeout=HUB_SECONDS)
    except httpx.TransportError:
        return False
    except HfHubHTTPError:  # the download reports it, or falls back on the cache
        pass
    return True


def _download(repo: str, revision: str | None, files: list[str], hub: dict[str, Any]) -> Path:
    patterns: dict[str, Any] = {"allow_patterns": files, "ignore_patterns": "onnx/*"}
    return Path(snapshot_download(repo, revision=revision, tqdm_class=_SlowDownloadBar, **patterns, **hub))


def _safetensors_conversion(repo: str, snapshot: Path, hub: dict[str, Any]) -> str | None:
    """The pull request in which the Hub's own converter turned pickled weights into safetensors."""
    if hub["local_files_only"]:
        return next((f"refs/pr/{ref.name}" for ref in snapshot.parents[1].glob("refs/refs/pr/*")), None)
    request = previous_pr(HfApi(), repo, CONVERSION_TITLE, token=hub.get("token"))
    return request.git_reference if request and request.author == CONVERTER else None
