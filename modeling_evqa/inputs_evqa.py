"""The pipeline's inputs: images, questions and options as callers give them, checked and made into rows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from .search_evqa import given_settings

ROW_OPTIONS = ("candidates", "given_answer")
CALL_OPTIONS = ("threshold", "ground_on", "num_beams", "generate_kwargs", "verify")


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that a row may set too, and those of the whole call. None leaves an option at its default."""
    if unknown := options.keys() - {*ROW_OPTIONS, *CALL_OPTIONS}:
        raise TypeError(f"unknown options {sorted(unknown)}; choose among {[*ROW_OPTIONS, *CALL_OPTIONS]}")
    given = {name: value for name, value in options.items() if value is not None}
    if given.get("ground_on", "rationale") not in ("rationale", "question"):
        raise ValueError(f"ground_on is 'rationale' or 'question', not {given['ground_on']!r}")
    if not 0 <= given.get("threshold", 0) <= 1:
        raise ValueError(f"threshold is from 0 to 1, not {given['threshold']}")
    beams = given_settings({"num_beams": given.pop("num_beams", None)})
    given["generate_kwargs"] = beams | given_settings(given.get("generate_kwargs", {}))
    row_options = {name: given.pop(name) for name in ROW_OPTIONS if name in given}
    return row_options, given


def row_candidates(row: Mapping[str, Any], defaults: Mapping[str, Any], explains_first: bool) -> list[str]:
    """The answers that a row allows: its candidates, its given answer alone, or none where it is free."""
    candidates, given = (defaults.get(name) if row.get(name) is None else row[name] for name in ROW_OPTIONS)
    if given is not None:
        if candidates is not None:
            raise ValueError("pass candidates or given_answer, not both")
        if explains_first:
            raise ValueError("this model writes its rationale before it answers, so it cannot explain a given answer")
        return [given]
    if candidates is None:
        return []
    if isinstance(candidates, str) or not len(candidates):
        raise ValueError("candidates must be a list of one or more answers")
    return list(dict.fromkeys(candidates))


def as_rows(image: Any, question: Any, load_photo: Callable[[Any], Any]) -> Mapping[str, Any] | Iterable[Any]:
    if question is None:
        is_image = isinstance(image, str | bytes) or hasattr(image, "__array__")
        if is_image or not (isinstance(image, Iterable) or hasattr(image, "__getitem__")):
            raise ValueError("pass an image and a question, or records that hold both")
        return image
    images_vary, questions_vary = _is_many(image), _is_many(question)
    if images_vary and questions_vary:
        if hasattr(image, "__len__") and hasattr(question, "__len__") and len(image) != len(question):
            raise ValueError(f"got {len(image)} images but {len(question)} questions")
        rows = ({"image": one, "question": asked} for one, asked in zip(image, question, strict=True))
    elif images_vary:
        rows = ({"image": one, "question": question} for one in image)
    elif questions_vary:
        photo = load_photo(image)
        rows = ({"image": photo, "question": asked} for asked in question)
    else:
        return {"image": image, "question": question}
    return list(rows) if isinstance(image if images_vary else question, list | tuple) else rows


def _is_many(value: Any) -> bool:
    if hasattr(value, "__array__") or hasattr(value, "read") or isinstance(value, str | bytes | bytearray | Mapping):
        return False
    return isinstance(value, Iterable | torch.utils.data.Dataset) and not isinstance(value, memoryview)
