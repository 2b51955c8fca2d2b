"""python benchmarks/speed.py RECORDS: evqa beside the chain of chain.py, taking turns in one run."""

import argparse
import json
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from chain import Chain
from PIL import Image
from processes import EVQA, run

from modeling_evqa import load_pipeline
from processing.readers import read_records
from processing.records import Record
from processing.synthesis import write_records

HEADER = "| Case | evqa, seconds: median (range) | The chain | Ratio |\n|---|---|---|---|"
FOLDER = Path(__file__).parent
CHAIN_BATCH_SIZE = 8

Ask = Callable[[Sequence[Record]], Any]


def timed(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def report(case: str, ours: Sequence[float], peer: Sequence[float]) -> None:
    cells = [f"{statistics.median(times):.3g} ({min(times):.3g} to {max(times):.3g})" for times in (ours, peer)]
    print(f"| {case} | {' | '.join(cells)} | {statistics.median(peer) / statistics.median(ours):.2f}x |", flush=True)


def ask_chain(chain: Any, records: Sequence[Record]) -> Any:
    return chain([Image.open(record.image or "").convert("RGB") for record in records], [r.question for r in records])


@contextmanager
def optimum_chain(python: str) -> Iterator[Ask]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, FOLDER / "optimum_chain.py"], text=True, **pipes) as worker:

        def ask(records: Sequence[Record]) -> str:
            print(json.dumps([records[0].image, records[0].question]), file=worker.stdin, flush=True)
            return next(line for line in worker.stdout if line.startswith("result"))

        yield ask


def compare_single(pairs: Sequence[Sequence[Record]], explain: Any, chains: dict[str, Ask]) -> None:
    """Each pair is two people's questions about one photo. The first pair warms everything up."""
    turns = []
    for first, second in pairs:
        ours = [timed(explain, record.image, record.question) for record in (first, second)]
        turns.append([*ours, *(timed(ask, [first]) for ask in chains.values())])
    new, again, *peers = zip(*turns[1:], strict=True)
    for name, peer in zip(chains, peers, strict=True):
        report(f"A new photo, beside {name}", new, peer)
    report("Another question on the same photo", again, peers[0])


def compare_batches(records: Iterator[Record], explain: Any, ask: Ask, rounds: int) -> None:
    ours, peer = [], []
    for _ in range(rounds):
        batch = list(islice(records, CHAIN_BATCH_SIZE))
        ours.append(timed(explain, [r.image for r in batch], [r.question for r in batch]) / len(batch))
        peer.append(timed(ask, batch) / len(batch))
    report(f"A record, the chain in batches of {CHAIN_BATCH_SIZE}", ours, peer)


def compare_in_process(args: argparse.Namespace, by_photo: list[list[Record]]) -> None:
    explain, chains = load_pipeline(args.model), {"the chain": partial(ask_chain, Chain())}
    with ExitStack() as workers:
        if args.optimum_python:
            chains["the chain on optimum-intel"] = workers.enter_context(optimum_chain(args.optimum_python))
        if args.peer:
            chains[args.peer.name] = partial(ask_chain, runpy.run_path(str(args.peer))["Chain"]())
        pairs = [own[:2] for own in by_photo if len(own) > 1][: 1 + args.photos]
        if "single" in args.cases:
            compare_single(pairs, explain, chains)
    if "batch" in args.cases:
        unseen = (own[0] for own in by_photo if own[:2] not in pairs)
        compare_batches(unseen, explain, chains["the chain"], args.rounds)


def model_flag(args: argparse.Namespace) -> list[str]:
    return ["--model", args.model] if args.model else []


def compare_processes(args: argparse.Namespace, record: Record) -> None:
    ask = [*EVQA, "ask", record.image, record.question, *model_flag(args)]
    chain = [sys.executable, FOLDER / "chain.py", record.image, record.question]
    run(ask)  # a first run builds the runtime
    ours, peer = zip(*((run(ask), run(chain)) for _ in range(args.rounds)), strict=True)
    report("A whole process", [r.seconds for r in ours], [r.seconds for r in peer])
    report("Its peak memory, GB", [r.gigabytes for r in ours], [r.gigabytes for r in peer])
    for name, flags in (("--help", ["--help"]), ("A usage error", ["predict"])):
        print(f"| {name} | {statistics.median(run([*EVQA, *flags], False).seconds for _ in range(5)):.2f} | | |")


def measure_memory(args: argparse.Namespace, own: Sequence[Record]) -> None:
    """The file's records, and then their questions about other photos."""
    for count in (200, 2_000):
        pairs = [(own[i % len(own)], own[(i + i // len(own)) % len(own)]) for i in range(count)]
        made = [replace(record, id=str(i), question=other.question) for i, (record, other) in enumerate(pairs)]
        with tempfile.TemporaryDirectory() as scratch:
            write_records(made, file := Path(scratch, "records.jsonl"))
            done = run([*EVQA, "predict", file, "--out", Path(scratch, "out.jsonl"), *model_flag(args)])
        print(f"| evqa predict, {count:,} records | {done.seconds:.0f} s, {done.gigabytes:.2f} GB | | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", help="a data file in which some photos have several questions")
    parser.add_argument("--model")
    cases = ["single", "batch", "process"]
    parser.add_argument("--cases", nargs="+", choices=[*cases, "memory"], default=cases)
    parser.add_argument("--peer", type=Path, help="another file with a `Chain` like chain.py's, to time on new photos")
    parser.add_argument("--optimum-python", help="the Python of an environment for optimum_chain.py")
    parser.add_argument("--photos", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    records, by_photo = read_records(args.records).records, {}
    for record in records:
        by_photo.setdefault(record.image, []).append(record)
    print(HEADER)
    if "process" in args.cases:
        compare_processes(args, records[0])
    if "memory" in args.cases:
        measure_memory(args, records)
    if {"single", "batch"} & set(args.cases):
        compare_in_process(args, list(by_photo.values()))


if __name__ == "__main__":
    main()
