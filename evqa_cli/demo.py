"""`evqa demo`: a local web page."""

import argparse
import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

from .model_options import add_model_arguments, pipeline_from, positive

MAX_UPLOAD = "300mb"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=positive, help="on 127.0.0.1 (default: the first free one from 7860)")
    parser.add_argument(
        "--records",
        type=Path,
        default=Path("evqa-records/records.jsonl"),
        metavar="FILE",
        help="where saved training records go, with their photos beside them (default: %(default)s)",
    )
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if find_spec("gradio") is None:
        raise ModuleNotFoundError('the demo needs Gradio: in the project\'s folder, run pip install ".[demo]"')
    if args.records.suffix != ".jsonl":
        raise ValueError(f"{args.records}: saved records are JSON Lines, so the name ends in .jsonl")
    with tempfile.TemporaryDirectory(prefix="evqa-demo-") as uploads:
        os.environ.update(GRADIO_TEMP_DIR=uploads, GRADIO_ANALYTICS_ENABLED="False")
        from PIL import Image

        from .demo_page import STYLE, THEME, build_page

        explain = pipeline_from(args)
        # Each part compiles on first use, which would hold up the first question for seconds.
        explain(Image.new("RGB", (64, 64)), "Is it a dog?", ground_on="question")
        page = build_page(explain, args.records, Path(uploads))
        page.launch(
            server_name="127.0.0.1",
            server_port=args.port,
            share=False,
            mcp_server=False,
            ssr_mode=False,
            enable_monitoring=False,
            max_file_size=MAX_UPLOAD,
            footer_links=[],
            theme=THEME,
            css=STYLE,
        )
    return 0
