"""`evqa export`: a whole checkpoint, with its code and model card, that loads without this package."""

import argparse
from pathlib import Path

from .model_options import add_model_choice, quiet_libraries


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--push", metavar="REPO", help="also upload it to this Hub repository")
    parser.add_argument(
        "--public", action="store_true", help="publish: allow a public repository, and make a new one public"
    )
    parser.add_argument(
        "--dtype", choices=("float32", "bfloat16", "float16"), help="default: stored in float16, run in float32"
    )
    add_model_choice(parser)


def run(args: argparse.Namespace) -> int:
    folder = args.folder.expanduser().resolve()
    if args.public and not args.push:
        raise ValueError("--public goes with --push")

    from huggingface_hub import HfApi
    from huggingface_hub.utils import httpx

    from modeling_evqa import load_model
    from modeling_evqa.saving_evqa import REPOSITORY_PLACEHOLDER, stored_in_half
    from modeling_evqa.storage import is_vacant, new_folder
    from processing.processor_files_evqa import open_repository

    if not is_vacant(folder):
        raise FileExistsError(f"{args.folder}: is not empty. Name a new folder, and the model to export with --model")
    quiet_libraries()
    model, processor = load_model(args.model, revision=args.revision, dtype=args.dtype or "float32")
    api = HfApi()
    try:
        # Before anything is written, so that after a missing login the same command can run again.
        repo = open_repository(args.push, private=not args.public) if args.push else None
        if repo and model.model_card:
            model.model_card = model.model_card.replace(REPOSITORY_PLACEHOLDER, repo)
        with new_folder(folder) as scratch:
            model.save_pretrained(scratch, state_dict=None if args.dtype else stored_in_half(model))
            processor.save_pretrained(scratch)
        print(args.folder)
        if repo:
            api.upload_folder(repo_id=repo, folder_path=folder, commit_message="Upload the evqa model")
            print(f"{api.endpoint}/{repo}")
    except httpx.HTTPError as error:
        cause = " ".join(str(error).split())
        raise OSError(f"{args.push}: the push failed ({cause}). Check the network, and `hf auth login`") from None
    return 0
