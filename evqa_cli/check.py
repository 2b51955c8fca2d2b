"""`evqa check`: judge whether a photo bears out sentences, from any source."""

import argparse
import json
from typing import Any

from .ask import describe_grounds
from .model_options import add_model_arguments, pipeline_from
from .terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", help="a file or URL")
    parser.add_argument("sentences", nargs="+", metavar="SENTENCE")
    parser.add_argument("--json", action="store_true", help="print one result a line, as JSON")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from processing.images_evqa import is_url, load_photo
    from processing.limits_evqa import check_text

    # Everything that can be refused is, before the model loads.
    for sentence in args.sentences:
        check_text(sentence, "sentence")
    if not is_url(args.image):
        load_photo(args.image, enough=64)

    explain = pipeline_from(args)
    photo = explain.processor.load_photo(args.image)
    for sentence in args.sentences:
        result = explain.check(photo, sentence)
        print(json.dumps(result) if args.json else printable(describe(sentence, result)))
    return 0


def describe(sentence: str, result: dict[str, Any]) -> str:
    return "\n".join([sentence, f"  Support: {result['support']:.0%}", *describe_grounds(result)])
