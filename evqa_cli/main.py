"""The `evqa` command. Verbs import heavy libraries inside `run`, which keeps help and usage errors instant."""

import argparse
import gc
import importlib
import os
import sys

from .terminal import tell

VERBS = {
    "ask": "answer questions about one photo",
    "check": "judge whether a photo bears out a sentence",
    "predict": "write predictions for a data set or a folder of photos",
    "evaluate": "score a model, or any system's predictions",
    "train": "fine-tune with LoRA",
    "synthesize": "add boxes to text-only records",
    "export": "write a whole checkpoint, and optionally push it to the Hub",
    "review": "accept, correct or delete results on a local web page",
    "convert": "write results as COCO, CSV or an HTML gallery",
    "demo": "ask about your own photos on a local web page",
}


def build_parser(verb: str | None) -> argparse.ArgumentParser:
    """The parser, with the options of `verb` alone filled in."""
    parser = argparse.ArgumentParser(prog="evqa", description="Visual question answering that shows its reasons.")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for name, summary in VERBS.items():
        subparser = verbs.add_parser(name, help=summary, description=summary.capitalize() + ".")
        if name == verb:
            module = importlib.import_module(f"evqa_cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = build_parser(argv[0] if argv else None).parse_args(argv)
    try:
        return args.run(args)
    except KeyboardInterrupt:
        tell("evqa: interrupted")
        return 130
    except (ValueError, OSError, ImportError) as error:
        if os.environ.get("EVQA_DEBUG"):
            raise
        tell(f"evqa: {error}")
        return 1


def command() -> None:
    """`main`, as a whole process."""
    # Imports and loading make a million lasting objects, and each full collection goes through them all again.
    gc.set_threshold(*gc.get_threshold()[:2], 1_000)
    status = main()
    gc.freeze()  # or Python takes a second, as it ends, to collect what the system is about to free
    sys.exit(status)
