"""`evqa train`: LoRA fine-tuning."""

import argparse
from dataclasses import fields
from pathlib import Path

from train.settings import TrainSettings, recipe_names

from .data_options import add_data_arguments, records_from
from .model_options import quiet_libraries


def backbone_mapping(text: str) -> dict[str, str]:
    pairs = [pair.strip().partition("=") for pair in text.split(",")]
    if not all(role and name for role, _, name in pairs):
        raise argparse.ArgumentTypeError(f"write ROLE=NAME pairs, as in decoder=distilbert/distilgpt2, not {text!r}")
    return {role: name for role, _, name in pairs}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="data files or Hub data sets")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the adapter folder to write")
    parser.add_argument("--validation", metavar="FILE", help="validation records (default: a slice of DATA)")
    parser.add_argument("--resume", action="store_true", help="continue the run in DIR")
    parser.add_argument("--recipe", help=f"a TOML file of settings, or one of {', '.join(recipe_names())}")
    add_data_arguments(parser)
    add = parser.add_argument_group("settings, which override the recipe's").add_argument
    for setting in fields(TrainSettings):
        flag, kind, meaning = "--" + setting.name.replace("_", "-"), setting.metadata["kind"], setting.metadata["help"]
        meaning += "" if setting.default is None else f" (default: {setting.default})"
        if kind is bool:
            add(flag, action=argparse.BooleanOptionalAction, help=meaning)
        elif kind is dict:
            add(flag, type=backbone_mapping, metavar="ROLE=NAME,...", help=meaning)
        elif choices := setting.metadata["choices"]:
            add(flag, choices=choices, help=meaning)
        else:
            add(flag, type=kind, metavar={int: "N", float: "X", str: "TEXT"}[kind], help=meaning)


def run(args: argparse.Namespace) -> int:
    flags = {setting.name: getattr(args, setting.name) for setting in fields(TrainSettings)}
    settings = TrainSettings.from_recipe(args.recipe, **flags)
    photos = "optional" if settings.allow_missing_photos else "required"
    records = [record for source in args.data for record in records_from(args, source, photos=photos)]
    validation = records_from(args, args.validation, photos=photos, limit=None) if args.validation else None

    from train.run import train

    quiet_libraries()
    train(settings, records, args.out, validation, args.resume)
    print(args.out)
    return 0
