"""Start the page on this computer alone."""

import argparse
import os
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from processing.atomic import exclusive

from ..model_options import add_model_arguments, pipeline_from, positive
from ..results import Result
from ..terminal import tell


def add_page_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=positive, help="on 127.0.0.1 (default: the first free one from 7860)")
    add_model_arguments(parser)


def check_output(out: Path) -> None:
    if out.suffix != ".jsonl" or out.is_dir():
        raise ValueError(f"{out}: saved records are JSON Lines, so give a file name that ends in .jsonl")
    if out.with_name(f"{out.name}.run.json").exists():
        raise ValueError(f"{out}: holds the predictions of `evqa predict`; save the records in another file")


def serve(results: list[Result], out: Path, args: argparse.Namespace) -> int:
    if find_spec("gradio") is None:
        raise ModuleNotFoundError('the page needs Gradio: in the project\'s folder, run pip install ".[demo]"')
    with exclusive(out), tempfile.TemporaryDirectory(prefix="evqa-page-") as scratch:
        from .queue import Queue

        queue = Queue(results, out)
        os.environ.update(GRADIO_TEMP_DIR=scratch, GRADIO_ANALYTICS_ENABLED="False")
        from .server import build_server

        tell(f"What you accept or correct is saved in {out}. Ctrl+C stops the page.")
        server = build_server(queue, load_model=partial(pipeline_from, args))
        try:
            print(f"Open {launch(server, args.port)}", flush=True)
        except (OSError, OverflowError) as error:  # Gradio's advice is about its own settings
            port = f"port {args.port}" if args.port else "any port from 7860"
            raise OSError(f"the page cannot listen on {port}; choose another with --port") from error
        server.get_blocks().block_thread()
    return 0


def launch(server: Any, port: int | None) -> str:
    """Serve in the background, with all that Gradio could send elsewhere turned off. Returns the address."""
    _, url, _ = server.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        mcp_server=False,
        ssr_mode=False,
        enable_monitoring=False,
        max_file_size=1,  # of Gradio's own upload route, which the page does not use
        quiet=True,
        prevent_thread_lock=True,
    )
    return url
