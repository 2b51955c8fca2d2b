"""evqa beside a do-it-yourself chain, taking turns in one run.

    python benchmarks/speed.py PEER.py RECORDS.jsonl [--cases single batch process stock]

PEER.py defines `Chain(stock, dtype)`, called with lists of images and questions, and runs as a script.
"""

import argparse
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from processes import EVQA, run

from modeling_evqa import load_pipeline
from processing.readers import read_records
from processing.records import Record


def timed(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def report(case: str, ours: Sequence[float], peer: Sequence[float]) -> None:
    cells = [f"{statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f})" for times in (ours, peer)]
    print(f"| {case} | {' | '.join(cells)} | {statistics.median(peer) / statistics.median(ours):.1f}x |", flush=True)


def ask_chain(chain: Any, records: Sequence[Record]) -> Any:
    return chain([Image.open(record.image or "").convert("RGB") for record in records], [r.question for r in records])


def compare_in_process(args: argparse.Namespace, records: list[Record]) -> None:
    chain_class = runpy.run_path(args.peer)["Chain"]
    explain, chain = load_pipeline(args.model), chain_class(dtype=args.peer_dtype)
    warm_up, *records = records
    explain(warm_up.image, warm_up.question)
    ask_chain(chain, [warm_up])
    alone, records = records[: args.photos], records[args.photos :]
    new, again, peer = [], [], []
    if "single" in args.cases:
        for record, other in zip(alone, reversed(records), strict=False):
            new.append(timed(explain, record.image, record.question))
            again.append(timed(explain, record.image, other.question))
            peer.append(timed(ask_chain, chain, [record]))
        report("One question on a new photo", new, peer)
        report("Another question on the same photo", again, peer)
        if "stock" in args.cases:
            report("A new photo, beside the stock chain", new, [timed(ask_chain, chain_class(stock=True), alone[:1])])
    for size in args.peer_batch_sizes if "batch" in args.cases else ():
        ours, peer = [], []
        for _ in range(args.rounds):
            batch, records = records[:size], records[size:]
            ours.append(timed(explain, [r.image for r in batch], [r.question for r in batch]) / size)
            peer.append(timed(ask_chain, chain, batch) / size)
        report(f"A record, the chain in batches of {size}", ours, peer)


def compare_processes(args: argparse.Namespace, record: Record) -> None:
    ask = [*EVQA, "ask", record.image, record.question, *(["--model", args.model] if args.model else [])]
    run(ask)  # a first run builds the runtime
    with tempfile.TemporaryDirectory() as scratch:
        chain = [
            sys.executable,
            args.peer,
            args.records,
            Path(scratch, "out"),
            "--limit",
            1,
            "--dtype",
            args.peer_dtype,
        ]
        ours, peer = zip(*((run(ask), run(chain)) for _ in range(args.rounds)), strict=True)
    report("A whole process", [r.seconds for r in ours], [r.seconds for r in peer])
    report("Its peak memory, GB", [r.gigabytes for r in ours], [r.gigabytes for r in peer])
    for name, flags in (("--help", ["--help"]), ("A usage error", ["predict"])):
        print(f"| {name} | {statistics.median(run([*EVQA, *flags], False).seconds for _ in range(5)):.2f} | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer")
    parser.add_argument("records")
    parser.add_argument("--model")
    parser.add_argument("--cases", nargs="+", default=["single", "batch", "process"])
    parser.add_argument("--peer-dtype", default="float32", help="the chain's fastest on this processor")
    parser.add_argument("--peer-batch-sizes", type=int, nargs="+", default=[8])
    parser.add_argument("--photos", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    records = list({record.image: record for record in read_records(args.records).records}.values())
    print("| Case | evqa, seconds: median (range) | The chain | Ratio |\n|---|---|---|---|")
    if "process" in args.cases:
        compare_processes(args, records[0])
    if {"single", "batch"} & set(args.cases):
        compare_in_process(args, records)


if __name__ == "__main__":
    main()
