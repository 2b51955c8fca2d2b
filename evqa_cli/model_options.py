"""The options that say which model runs and how, shared by every verb that runs one."""

import argparse
import gc
import os
from typing import Any


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def add_model_choice(parser: Any) -> None:
    parser.add_argument(
        "--model",
        help="a checkpoint, adapter or vision-language model, as a folder or Hub id (default: the shipped model)",
    )
    parser.add_argument("--revision", help="the Hub model's branch, tag or commit")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the model")
    add_model_choice(group)
    add = group.add_argument
    add("--device", help="such as cpu, cuda:1 or mps (default: a GPU where there is one)")
    add("--dtype", choices=("float32", "bfloat16", "float16"), help="run plain torch at this precision")
    add("--batch-size", type=positive, metavar="N", help="questions at a time (default: 4, or 16 on a GPU)")
    add("--threshold", type=float, metavar="SCORE", help="the lowest score of a box (default: the model's own)")
    add("--ground-on", choices=("rationale", "question"), help="the sentence whose phrases are boxed")


def quiet_libraries() -> None:
    """Keep the download bars, but not those that Transformers draws for every load and save."""
    from transformers.utils import logging

    logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def pipeline_from(args: argparse.Namespace, **overrides: Any) -> Any:
    names = ("model", "revision", "device", "dtype", "batch_size", "threshold", "ground_on")
    gc.disable()  # importing and loading make a million objects that all stay, and it would walk them again and again
    try:
        from modeling_evqa import load_pipeline

        quiet_libraries()
        return load_pipeline(**{name: getattr(args, name) for name in names} | overrides)
    finally:
        gc.enable()
