"""The shipped model's scores on the `dev` files.

    python benchmarks/quality.py DATA OUT [--model MODEL] [--parts scores float32 untrained ...]

Predictions are kept in OUT, where `evqa evaluate --predictions` scores them again.
"""

import argparse
import json
import random
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import expit, logit

from evaluate_evqa import answer_accuracy, bootstrap_interval, calibration_summary, read_predictions
from evqa_cli.main import main as evqa
from modeling_evqa import assemble, load_model, load_pipeline, preset_backbones
from processing.readers import read_records
from processing.records import Record
from processing.synthesis import CocoFile
from train.calibration import fit_calibration

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SETS = {"vqa-x": "vqa-x/dev.json", "grounded": "grounded/dev.jsonl", "a-okvqa": "a-okvqa/dev.json"}
ABSENT_PHOTOS, ABSENT_PHRASES = 100, 5
RELIANCE_RECORDS = 100
BEYOND_COCO = ("helmet", "statue", "(?<!stop )sign", "word|letter|writing|graffiti", "snow")
ORDINARY = {
    "Counts": r"^how many",
    "Colours": r"\bcolou?rs?\b",
    "Reading": r"\b(says?|written|words?|letters?|brand|company|logo|name of|number (is|on)|\w+ number)\b",
}


def run(*arguments: Any) -> None:
    if status := evqa([str(argument) for argument in arguments]):
        raise SystemExit(status)


def source(args: argparse.Namespace, name: str) -> list[Any]:
    return [args.data / SETS[name], "--images", args.data / "images"]


def records(args: argparse.Namespace, name: str) -> list[Record]:
    return read_records(args.data / SETS[name], images=args.data / "images").records


def predict(args: argparse.Namespace, name: str, label: str, *flags: Any) -> Path:
    file = args.out / f"{name}{label}.jsonl"
    run("predict", *source(args, name), "--out", file, *["--model", args.model] * bool(args.model), *flags)
    return file


def evaluate(args: argparse.Namespace, name: str, *files: Any) -> None:
    encoder = ENCODER if name == "grounded" else "none"
    run("evaluate", *source(args, name), "--encoder", encoder, "--no-java", "--predictions", *files)


def scores(args: argparse.Namespace) -> None:
    for name in SETS:
        evaluate(args, name, *[args.data / "vqa-x/nlx-gpt-dev.json"] * (name == "vqa-x"), predict(args, name, ""))


def float32(args: argparse.Namespace) -> None:
    """The fast path beside plain torch."""
    for name in ("vqa-x", "grounded"):
        evaluate(args, name, predict(args, name, "-float32", "--dtype", "float32"), predict(args, name, ""))


def bare_model(args: argparse.Namespace) -> Path:
    if not (folder := args.out / "untrained").exists():
        for part in assemble(preset_backbones("default")):
            part.save_pretrained(folder)
    return folder


def untrained(args: argparse.Namespace) -> None:
    """Beside the bare backbones, on each set and on ordinary kinds of question from all three."""
    accuracies: dict[str, list[Any]] = {kind: [] for kind in ORDINARY}
    for name in SETS:
        files = [predict(args, name, "-untrained", "--model", bare_model(args)), predict(args, name, "")]
        evaluate(args, name, *files)
        systems = [read_predictions(file).results for file in files]
        for record in records(args, name):
            pair = [answer_accuracy(record, results[record.id]["answer"]) for results in systems]
            for kind, pattern in ORDINARY.items():
                accuracies[kind] += [pair] if re.search(pattern, record.question.lower()) and None not in pair else []
    for kind, pairs in accuracies.items():
        before, after = 100 * np.array(pairs).T
        interval = np.round(bootstrap_interval(after - before), 1)
        print(f"{kind}, {len(pairs)} questions: {before.mean():.1f} untrained, {after.mean():.1f} now; {interval}")


def reliance(args: argparse.Namespace) -> None:
    model = ["--model", args.model] * bool(args.model)
    evaluate(args, "grounded", predict(args, "grounded", ""), "--verify", "--limit", RELIANCE_RECORDS, *model)


def calibration(args: argparse.Namespace) -> None:
    """Fit on one half of the photos and report on the other. The fit is what `config.calibration` should hold."""
    slope, intercept = load_model(args.model)[0].config.calibration or (1, 0)
    halves: list[list[tuple[float, float]]] = [[], []]
    for name in ("vqa-x", "a-okvqa"):
        results = read_predictions(args.out / f"{name}.jsonl").results
        for record in records(args, name):
            if (accuracy := answer_accuracy(record, results[record.id]["answer"])) is not None:
                raw = expit((logit(np.clip(results[record.id]["score"], 5e-5, 1 - 5e-5)) - intercept) / slope)
                halves[zlib.crc32(Path(record.image or "").name.encode()) % 2].append((raw, accuracy))
    slope, intercept = fit_calibration(*zip(*halves[0], strict=True))
    raw, accuracies = np.array(halves[1]).T
    print(f"Fitted on {len(halves[0])} records: {[slope, intercept]}. On the other {len(raw)}:")
    for name, values in (("raw", raw), ("calibrated", expit(slope * logit(raw) + intercept))):
        print(f"  {name}: ECE {calibration_summary(values.tolist(), accuracies.tolist())['ece']:.3f}")
    best_first = accuracies[np.argsort(-raw)]
    print(
        "  accuracy by coverage:",
        {c: f"{best_first[: int(c * len(raw))].mean():.1%}" for c in (0.25, 0.5, 0.75, 1)},
    )


def people(args: argparse.Namespace) -> None:
    """Our sentences with other boxes: on every person, whatever they say; and on the question's phrases."""
    explain, ours = load_pipeline(args.model), read_predictions(args.out / "grounded.jsonl").results
    rows: dict[str, list[str]] = {"every-person": [], "on-question": []}
    for record in records(args, "grounded"):
        for name, text in zip(rows, ("people", record.question), strict=True):
            evidence = [{key: item[key] for key in ("box", "score")} for item in explain.ground(record.image, text)]
            rows[name].append(json.dumps(ours[record.id] | {"id": record.id, "evidence": evidence}))
    for name, lines in rows.items():
        (args.out / f"{name}.jsonl").write_text("\n".join(lines))
    evaluate(args, "grounded", *(args.out / f"{name}.jsonl" for name in ("grounded", *rows)))


def absent(args: argparse.Namespace) -> None:
    """How often a COCO category that is not annotated in a photo, or any in a blank image, gets a box."""
    explain, generator = load_pipeline(args.model), random.Random(0)
    photos = CocoFile(args.data / "coco/instances_dev.json").photos
    labels = {item.label for photo in photos.values() for item in photo.objects}
    cases: dict[str, list[tuple[Any, set[str]]]] = {"photos": [], "blank images": []}
    for image in list(dict.fromkeys(record.image or "" for record in records(args, "grounded")))[:ABSENT_PHOTOS]:
        cases["photos"].append((image, labels - {item.label for item in photos[str(int(Path(image).stem))].objects}))
    cases["blank images"] = [
        (Image.new("RGB", (640, 480), c), labels) for c in ("white", "black", "grey", "skyblue")
    ] * 5
    for name, images in cases.items():
        boxed = [
            float(bool(explain.ground(image, f"the {label} is in view")))
            for image, missing in images
            for label in generator.sample(sorted(missing), ABSENT_PHRASES)
        ]
        print(f"Absent objects boxed in {name}: {np.mean(boxed):.1%} of {len(boxed)}, {bootstrap_interval(boxed)}")


def beyond_coco(args: argparse.Namespace) -> None:
    """How often a thing that COCO does not annotate gets a box, when a photo's own caption names it."""
    photos = CocoFile(args.data / "coco/captions_dev.json").photos.values()
    for name, model in (("Untrained", bare_model(args)), ("Now", args.model)):
        explain = load_pipeline(model)
        for thing in BEYOND_COCO:
            names = re.compile(rf"\b({thing})s?$")
            boxed = [
                any(
                    names.search(item["phrase"])
                    for item in explain.ground(args.data / "images" / photo.file_name, text)
                )
                for photo in photos
                for text in photo.captions.values()
                if any(names.search(phrase.text) for phrase in explain.processor.propose_phrases([text])[0])
            ]
            print(f"{name}, {thing}: boxed in {sum(boxed)} of {len(boxed)} captions")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (scores, float32, untrained, calibration, people, absent, beyond_coco, reliance)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)
