"""python benchmarks/features.py DATA [--parts python commands page]: each feature's time, on small and large inputs."""

import argparse
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from huggingface_hub.utils import httpx
from PIL import Image
from processes import EVQA, run

from modeling_evqa import load_pipeline
from processing.readers import read_records
from processing.records import Record
from processing.synthesis import write_records

PAUSE_SECONDS = 5  # to choose a photo, and again to type a question


@contextmanager
def timing(case: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"| {case} | {time.perf_counter() - start:.2f} |", flush=True)


def python(data: Path, records: list[Record], scratch: Path) -> None:
    explain, new = load_pipeline(), iter({record.image: record for record in records}.values())
    first = next(new)
    explain(first.image, first.question)
    captions = [record.rationales[0] for record in records]
    for name, feature in (("check", explain.check), ("ground", explain.ground)):
        record = next(new)
        with timing(f"{name}: a caption, on a new photo"):
            feature(record.image, record.rationales[0])
        with timing(f"{name}: another caption"):
            feature(record.image, captions[-1 - len(name)])
        with timing(f"{name}: 2,000 characters"):
            feature(record.image, " ".join(captions[10 * len(name) :])[:2000])
    boxed = next(record for record in new if explain(record.image, record.question)["evidence"])
    with timing("verify, on a known photo"):
        result = explain(boxed.image, boxed.question, verify=True)
    print(f"| ... which hid this many phrases | {len(result['reliance'])} |")
    answers = sorted(
        {
            text
            for record in read_records(data / "a-okvqa/dev.json", photos="optional").records
            for text in record.answers
        }
    )
    for count in (4, 1000):
        with timing(f"{count:,} candidates, on a known photo"):
            explain(boxed.image, boxed.question, candidates=answers[:count])
    record = next(new)
    Image.open(record.image or "").resize((6000, 4000)).save(scratch / "large.jpg")
    with timing("A new photo of 24 megapixels"):
        explain(scratch / "large.jpg", record.question)
    others = {
        "with SmolVLM-500M": {"model": "HuggingFaceTB/SmolVLM-500M-Instruct"},
        "on plain torch, as transformers.pipeline runs it": {"dtype": "float32"},
    }
    for name, options in others.items():
        other = load_pipeline(**options)
        other(first.image, first.question)
        with timing(f"A new photo, {name}"):
            other(record.image, record.question)


def commands(data: Path, records: list[Record], scratch: Path) -> None:
    def timed(case: str, *arguments: Any) -> None:
        with timing(case):
            run([*EVQA, *arguments])

    timed("evqa check", "check", records[0].image, records[0].rationales[0])
    few = write_repeated(records, 12, scratch)
    timed("evqa predict, 12 records", "predict", few, "--out", scratch / "predicted.jsonl")
    timed("evqa evaluate, the same", "evaluate", few, "--encoder", "none", "--no-java")
    for count in (100, 10_000):
        file = write_repeated(records, count, scratch)
        instances = ["--instances", data / "coco/instances_dev.json"]
        timed(f"evqa synthesize, {count:,}", "synthesize", file, *instances, "--out", scratch / f"boxed-{count}.jsonl")
        for kind, suffix in (("coco", "json"), ("csv", "csv"), ("html", "html")):
            timed(
                f"evqa convert --to {kind}, {count:,}",
                "convert",
                file,
                "--to",
                kind,
                "--out",
                file.with_suffix(f".{suffix}"),
            )


def page(data: Path, records: list[Record], scratch: Path) -> None:
    for count in (100, 10_000):
        file = write_repeated(records, count, scratch)
        with timing(f"evqa review, {count:,}: until the first result"), serving("review", file) as client:
            client.post("/review/start").raise_for_status()
    with serving("demo", "--records", scratch / "saved.jsonl") as client:
        client.post("/review/start").raise_for_status()
        time.sleep(PAUSE_SECONDS)
        for name, record in (("first", records[0]), ("second", records[-1])):
            content = Path(record.image or "").read_bytes()
            key = client.post("/review/upload", params={"name": f"{name}.jpg"}, content=content).json()["key"]
            time.sleep(PAUSE_SECONDS)
            with timing(f"The page's {name} answer, asked {PAUSE_SECONDS} s after its photo is added"):
                client.post("/review/ask", json={"photo": key, "question": record.question}).raise_for_status()


@contextmanager
def serving(*arguments: Any) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*EVQA, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            address = next(line for line in server.stdout if line.startswith("Open ")).split()[1]
            with httpx.Client(base_url=address, timeout=300, trust_env=False) as client:
                yield client
        finally:
            server.kill()


def write_repeated(records: list[Record], count: int, scratch: Path) -> Path:
    repeated = [
        replace(
            record,
            id=str(number),
            question=f"{number}. {record.question}" if number >= len(records) else record.question,
        )
        for number, record in enumerate(islice(cycle(records), count))
    ]
    write_records(repeated, file := scratch / f"records-{count}.jsonl")
    return file


if __name__ == "__main__":
    parts = {"python": python, "commands": commands, "page": page}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    dev = read_records(args.data.resolve() / "grounded/dev.jsonl").records
    print("| Case | Seconds |\n|---|---|")
    for part in args.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](args.data.resolve(), dev, Path(folder))
