"""Every setting of a training run, from a recipe file and flags. It imports nothing heavy, for `--help`."""

import math
import tomllib
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

RECIPES = Path(__file__).parent / "recipes"
SMALL_DATA_SET = 200  # records
FEWEST_SEEN = 200  # records, over all epochs: with fewer, a model learns the new words but not when to use them


def _setting(default: Any, kind: type, meaning: str, *, within: Any = None, choices: Any = None) -> Any:
    return field(default=default, metadata={"kind": kind, "help": meaning, "within": within, "choices": choices})


POSITIVE, NOT_NEGATIVE, FRACTION = (1e-12, math.inf), (0, math.inf), (0, 0.9)


@dataclass(frozen=True)
class TrainSettings:
    """None leaves a setting as the starting model has it, or has it chosen from the size of the data."""

    model: str | None = _setting(None, str, "the checkpoint, adapter or vision-language model to start from")
    preset: str | None = _setting(None, str, "start from a preset's bare backbones", choices=("default", "paper"))
    backbones: dict[str, str] | None = _setting(None, dict, "swap the preset's backbones")  # noqa: RUF009
    grounding: bool = _setting(True, bool, "keep the grounding head (Ours-E); without it, Ours-C")
    only_grounding: bool = _setting(False, bool, "train the grounding head alone, leaving answers and rationales be")
    reads_decoder: bool | None = _setting(None, bool, "a new grounding head also reads the decoder, which L_vr trains")
    merge_patches: bool | None = _setting(None, bool, "SmolVLM's tower merges like patches, in training and after")
    use_findings: bool | None = _setting(None, bool, "the grounder's findings on a question go into its prompt")
    ground_on: str | None = _setting(None, str, "the sentence to ground", choices=("rationale", "question"))
    allow_missing_photos: bool = _setting(False, bool, "train records whose photo is absent on their text")
    epochs: float | None = _setting(None, float, "passes (default: 5 to 10 on small data, else 3)", within=POSITIVE)
    max_steps: int | None = _setting(None, int, "train for this many steps, in place of epochs", within=POSITIVE)
    batch_size: int | None = _setting(
        None, int, "records a step, over all processes (default: 4 on small data, else 16)", within=POSITIVE
    )
    micro_batch_size: int = _setting(16, int, "records a pass; larger batches accumulate gradients", within=POSITIVE)
    learning_rate: float = _setting(4e-4, float, "LoRA's peak learning rate", within=POSITIVE)
    head_learning_rate: float = _setting(3e-4, float, "the heads' peak learning rate", within=POSITIVE)
    weight_decay: float = _setting(0.0, float, "AdamW's weight decay", within=NOT_NEGATIVE)
    dropout: float = _setting(0.0, float, "the rate of every dropout layer that trains", within=FRACTION)
    replay: float | None = _setting(
        None,
        float,
        "the starting model's own replies to train beside each record (default: 1 on small data, else 0.25)",
        within=(0, 8),
    )
    lora_rank: int | None = _setting(None, int, "for a new LoRA (default: 16)", within=POSITIVE)
    alignment_weight: float | None = _setting(None, float, "the weight of the alignment loss", within=NOT_NEGATIVE)
    rationale_cue: str | None = _setting(None, str, "the prompt between the answer and the rationale")
    rationale_beams: int | None = _setting(None, int, "the trained model's beams", within=(1, 8))
    rationale_length_penalty: float | None = _setting(None, float, "more favours its longer beams", within=(0, 4))
    box_threshold: float | None = _setting(None, float, "the trained model's lowest box score", within=(0, 1))
    validation_fraction: float = _setting(0.1, float, "the share of photos held out, or 0 for none", within=FRACTION)
    mixed_precision: str | None = _setting(
        None, str, "default: bf16 where it is native", choices=("no", "bf16", "fp16")
    )
    activation_checkpointing: bool = _setting(False, bool, "compute the decoder's layers twice, to save memory")
    quantization: str | None = _setting(None, str, "QLoRA: quantise the frozen decoder", choices=("4bit", "8bit"))
    seed: int = _setting(0, int, "seeds the order, the validation slice and new weights", within=(0, 2**31))
    save_steps: int | None = _setting(None, int, "steps between checkpoints (default: two minutes)", within=POSITIVE)
    cache_gb: float = _setting(20.0, float, "the feature cache's limit; 0 trains without it", within=NOT_NEGATIVE)
    log_with: str | None = _setting(None, str, "Accelerate trackers, such as tensorboard,wandb")

    def __post_init__(self) -> None:
        for setting in fields(self):
            if (value := getattr(self, setting.name)) is not None:
                _check(setting.name, value, **setting.metadata)
        if self.model and self.preset:
            raise ValueError("start from a model or from a preset, not both")
        if self.backbones and not self.preset:
            raise ValueError("backbones are those of a preset: name it too")
        if self.only_grounding and not self.grounding:
            raise ValueError("only_grounding needs the grounding head")

    @classmethod
    def from_recipe(cls, recipe: str | None, **flags: Any) -> "TrainSettings":
        """`recipe` is a TOML file or a built-in recipe's name. Flags that are not None override it."""
        values = _read_recipe(recipe) if recipe else {}
        flags = {name: value for name, value in flags.items() if value is not None}
        if "model" in flags:
            values = {name: value for name, value in values.items() if name not in ("preset", "backbones")}
        return cls(**values | flags)

    def without_paths(self) -> dict[str, Any]:
        """For the run's files, which users push."""
        backbones = self.backbones and {role: _public_name(name) for role, name in self.backbones.items()}
        return asdict(self) | {"model": self.model and _public_name(self.model), "backbones": backbones}

    def sized_for(self, records: int) -> "TrainSettings":
        is_small = records < SMALL_DATA_SET
        epochs = self.epochs or (min(max(FEWEST_SEEN // records, 5), 10) if is_small else 3)
        batch_size = self.batch_size or (4 if is_small else 16)
        steps = self.max_steps or math.ceil(epochs * math.ceil(records / batch_size))
        return replace(self, epochs=epochs, batch_size=batch_size, max_steps=steps)

    def replay_for(self, records: int) -> float:
        """A preset's bare backbones are there to be retrained, so by default nothing of them is kept."""
        if self.only_grounding:
            return 0
        if self.replay is not None:
            return self.replay
        return 0 if self.preset else 1 if records < SMALL_DATA_SET else 0.25


# These change how a run is carried out, not what it learns, so a resumed run may alter them.
# The weights that `model` and `backbones` name are compared by their digests.
FREE_ON_RESUME = (
    "model",
    "backbones",
    "micro_batch_size",
    "activation_checkpointing",
    "save_steps",
    "cache_gb",
    "log_with",
)


def _public_name(model: str) -> str:
    folder = Path(model).expanduser()
    return folder.resolve().name if folder.is_dir() else model


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def _read_recipe(recipe: str) -> dict[str, Any]:
    path = RECIPES / f"{recipe}.toml" if recipe in recipe_names() else Path(recipe)
    if not path.is_file():
        raise FileNotFoundError(f"{recipe}: neither a file nor one of the recipes {', '.join(recipe_names())}")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        known = {setting.name: setting.metadata for setting in fields(TrainSettings)}
        values = {name.lower().replace("-", "_"): value for name, value in values.items()}
        for name, value in values.items():
            if name not in known:
                raise ValueError(f"{name} is not a setting")
            _check(name, value, **known[name])
    except ValueError as error:
        raise ValueError(f"{recipe}: {error}") from None
    return values


def _check(name: str, value: Any, kind: type, within: Any, choices: Any, **_: Any) -> None:
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise ValueError(f"{name} must be of type {kind.__name__}, not {value!r}")
    if choices and value not in choices:
        raise ValueError(f"{name} is one of {', '.join(choices)}, not {value!r}")
    if within and not (within[0] <= value <= within[1] and math.isfinite(value)):
        bounds = {POSITIVE: "above 0", NOT_NEGATIVE: "at least 0"}.get(within, f"from {within[0]} to {within[1]}")
        raise ValueError(f"{name} must be {bounds}, not {value!r}")
