"""METEOR 1.5 and SPICE through the reference Java programs, which the pycocoevalcap package carries."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil

from .overlap import Tokens

Pair = tuple[Tokens, Sequence[Tokens]]  # a prediction and its references
START_SECONDS = 120
METEOR_SECONDS_A_PAIR = 0.02
SPICE_SECONDS_A_PAIR = 0.5
# METEOR 1.5's published English settings. The four weights are for exact, stem, synonym and paraphrase matches.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
METEOR_COLUMNS = 23


class Unavailable(Exception):
    """A metric cannot be computed here; the message says why."""


def _find_program(relative_path: str) -> Path:
    package = find_spec("pycocoevalcap")
    for folder in (package and package.submodule_search_locations) or []:
        if (path := Path(folder, relative_path)).is_file():
            return path
    raise Unavailable("its program is not installed: pip install pycocoevalcap")


def _run_java(arguments: list[str], text: str, timeout: float) -> str:
    java = shutil.which("java")
    if java is None:
        raise Unavailable("Java is not on the PATH")
    # Files, not pipes: a program that never reads or never stops writing cannot block us.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(text.encode())
        stdin.seek(0)
        try:
            command = [java, "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US", *arguments]
            process = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr)
        except OSError as error:
            raise Unavailable(f"Java did not start: {error}") from error
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise Unavailable(f"Java gave no result within {timeout:.0f} s; --java-timeout sets the limit") from None
        finally:
            if process.poll() is None:
                for child in psutil.Process(process.pid).children(recursive=True):  # `java` may be a wrapper script
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
                process.kill()
                process.wait()
        stdout.seek(0)
        stderr.seek(0)
        if status:
            lines = stderr.read(100_000).decode(errors="replace").splitlines()
            cause = next((line for line in lines if "Exception" in line or "Error" in line), "".join(lines[-1:]))
            raise Unavailable(f"Java exited with status {status}: {cause.strip()[:300] or 'no message'}")
        return stdout.read().decode(errors="replace")


def meteor_statistics(pairs: Sequence[Pair], timeout: float | None = None) -> np.ndarray:
    """Each pair's match counts `(pairs, 23)`, to be summed and given to `meteor`."""
    jar = _find_program("meteor/meteor-1.5.jar")
    # The tokenizer sets each "|" apart, so no sentence holds the separator.
    requests = "".join(
        " ||| ".join(["SCORE", *map(" ".join, references), " ".join(prediction)]) + "\n"
        for prediction, references in pairs
    )
    arguments = ["-Xmx2G", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]
    replies = _run_java(arguments, requests, timeout or START_SECONDS + METEOR_SECONDS_A_PAIR * len(pairs))
    try:
        rows = np.array(replies.split(), dtype=float).reshape(len(pairs), METEOR_COLUMNS)
    except ValueError:
        raise Unavailable(f"Java did not return {len(pairs)} rows of METEOR counts: {replies[:100]!r}") from None
    # As in the program's own total, a sentence matched whole in one chunk adds no fragmentation.
    rows[(rows[:, 20] == 1) & (rows[:, :2] == rows[:, 21:]).all(axis=1), 20] = 0
    return rows


def meteor(totals: np.ndarray) -> float:
    """Corpus METEOR, from 0 to 1, of summed rows. Working from counts lets one Java run serve every resample."""
    lengths, function_words, chunks, matched_words = totals[:2], totals[2:4], totals[20], totals[21:]
    if not matched_words.all():
        return 0.0
    content_matches, function_matches = (MATCH_WEIGHTS @ totals[4:20].reshape(4, 4)).reshape(2, 2)
    precision, recall = (DELTA * content_matches + (1 - DELTA) * function_matches) / (
        DELTA * (lengths - function_words) + (1 - DELTA) * function_words
    )
    mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
    return float(mean * (1 - GAMMA * (chunks / matched_words.mean()) ** BETA))


def spice_scores(pairs: Sequence[Pair], timeout: float | None = None) -> np.ndarray:
    """Each pair's SPICE F-score, from 0 to 1. Nothing is downloaded."""
    jar = _find_program("spice/spice-1.0.jar")
    if not (jar.parent / "lib" / "stanford-corenlp-3.6.0-models.jar").is_file():
        raise Unavailable("Stanford CoreNLP 3.6.0 is missing: python -m pycocoevalcap.spice.get_stanford_models")
    requests = [
        {"image_id": index, "test": " ".join(prediction), "refs": [" ".join(tokens) for tokens in references]}
        for index, (prediction, references) in enumerate(pairs)
    ]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.json"), Path(folder, "out.json")
        source.write_text(json.dumps(requests), encoding="utf-8")
        arguments = ["-Xmx8G", "-jar", str(jar), str(source), "-out", str(target), "-subset", "-silent"]
        _run_java(arguments, "", timeout or START_SECONDS + SPICE_SECONDS_A_PAIR * len(pairs))
        try:
            scores = {int(row["image_id"]): row["scores"]["All"]["f"] for row in json.loads(target.read_bytes())}
            return np.array([scores[index] for index in range(len(pairs))], dtype=float)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Unavailable(f"Java left no readable SPICE scores ({type(error).__name__})") from error
