"""python -m benchmarks.quality DATA OUT [--model MODEL] [--parts probes claims ...]: answers and reasons on `dev`.

Predictions are kept in OUT, where `evqa evaluate --predictions` scores them again.
"""

import argparse
import json
import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from evaluate_evqa import answer_accuracy, calibration_summary
from evaluate_evqa.bootstrap import percentile_interval, resample
from evqa_cli.main import main as evqa
from modeling_evqa.answers_evqa import Answer
from modeling_evqa.check_evqa import lowered
from processing.readers import read_records
from processing.records import Record
from processing.tagger_evqa import shipped_tagger
from scripts.grounder.words import plural
from scripts.sample_data import SampleData
from train.calibration import fit_calibration

from .probes import KINDS, coco_probes, genome_probes, is_right, reworded
from .systems import BACKBONES, Row, System, half_of, share

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SETS = {"vqa-x": "vqa-x/dev.json", "a-okvqa": "a-okvqa/dev.json", "grounded": "grounded/dev.jsonl"}
CONFIDENT = 0.7
CHANCE_TRIALS = 1_000


def run(*arguments: Any) -> None:
    if status := evqa([str(argument) for argument in arguments]):
        raise SystemExit(status)


class Benchmark:
    def __init__(self, data: Path, out: Path, model: str | None) -> None:
        self.data, self.out = SampleData(data.resolve()), out
        self.ours = System("evqa", out, model)
        # With the shipped model's tower setting, so that the two differ only in what was trained.
        self.bare = System("256M", out, BACKBONES["256M"], merge_patches=True)

    def records(self, name: str) -> list[Record]:
        return read_records(self.data.root / SETS[name], images=self.data.root / "images").records

    def rows(self, name: str) -> list[Row]:
        return [{"id": one.id, "image": one.image, "question": one.question} for one in self.records(name)]

    def evaluate(self, name: str, *files: Path) -> None:
        source = [self.data.root / SETS[name], "--images", self.data.root / "images"]
        flags = ["--encoder", ENCODER if name == "grounded" else "none", "--no-java", "--predictions", *files]
        run("evaluate", *source, *flags)

    @cached_property
    def coco_probes(self) -> list[Row]:
        return coco_probes(self.data)

    @cached_property
    def claim_rows(self) -> list[Row]:
        """A true caption, then its false twin, and so on."""
        pairs = [(photo, row) for photo, rows in self.data.by_photo("claims/dev.jsonl").items() for row in rows]
        return [
            {"id": f"{photo.stem} {row[kind]}", "image": photo, "sentence": row[kind]}
            for photo, row in pairs
            for kind in ("true", "false")
        ]

    def probes(self) -> None:
        print_probes("evqa", self.coco_probes, self.ours.answers("probes", self.coco_probes))
        print_probes("In new wordings", self.coco_probes, self.ours.answers("reworded", reworded(self.coco_probes)))

    def probe_baselines(self) -> None:
        probes = self.coco_probes
        print_probes("Untrained", probes, self.bare.answers("probes", probes, findings=False))
        print_probes("evqa without findings", probes, self.ours.answers("probes", probes, findings=False))

    def larger_backbone(self) -> None:
        """What findings and the check do for an untrained model. On every third photo, since it is slow."""
        larger = System("500M", self.out, BACKBONES["500M"], merge_patches=True)
        probes, claims = every_third_photo(self.coco_probes), every_third_photo(self.claim_rows)
        print_probes("256M, untrained", probes, self.bare.answers("probes", probes, findings=False))
        print_probes("500M, untrained", probes, larger.answers("probes", probes, findings=False))
        print_probes("500M, untrained, with findings", probes, larger.answers("probes", probes))
        print_probes("evqa", probes, self.ours.answers("probes", probes))
        for system in (larger, self.ours):
            print_claims(system.name, system.checks("claims", claims))

    def outside_coco(self) -> None:
        probes = genome_probes(self.data)
        results = self.ours.results("genome", probes)
        print_probes("evqa, outside COCO", probes, results)
        misled = [
            not is_right(p, r["answer"]) and r["score"] >= CONFIDENT for p, r in zip(probes, results, strict=True)
        ]
        print(f"  wrong with a score of {CONFIDENT} or more: {share(misled)}")
        print_probes("Untrained, outside COCO", probes, self.bare.answers("genome", probes, findings=False))

    def accuracy(self) -> None:
        for name in ("vqa-x", "a-okvqa"):
            records, rows = self.records(name), self.rows(name)
            both = zip(
                records, self.ours.results(name, rows), self.bare.answers(name, rows, findings=False), strict=True
            )
            pairs = [[answer_accuracy(record, result["answer"]) for result in own] for record, *own in both]
            ours, bare = np.array([pair for pair in pairs if None not in pair]).T
            print(f"{name}: evqa {share(ours)}; untrained {share(bare)}; difference {share(ours - bare)}")
        self.evaluate("vqa-x", self.data.root / "vqa-x/nlx-gpt-dev.json", self.ours.file("vqa-x"))
        self.evaluate("a-okvqa", self.ours.file("a-okvqa"))

    def vts(self) -> None:
        for system in (self.bare, self.ours):
            system.results("grounded", self.rows("grounded"))
        self.evaluate("grounded", self.bare.file("grounded"), self.ours.file("grounded"))

    def inventions(self) -> None:
        """VQA-X rationales that name a COCO category which is not annotated in their photo."""
        records, boxes = self.records("vqa-x"), self.data.coco_boxes("dev")
        categories = {name for own in boxes.values() for name in own}

        def invents(record: Record, sentence: str, unsupported: list[Row]) -> bool:
            lacking = categories - boxes.get(Path(record.image or ""), dict.fromkeys(categories)).keys()
            endings = tuple(f" {form}" for name in lacking for form in (name, plural(name)))
            named = [one for one in shipped_tagger().propose([sentence])[0] if f" {one.text.lower()}".endswith(endings)]
            return any(not any(item["span"][0] <= one.start < item["span"][1] for item in unsupported) for one in named)

        ours = list(zip(records, self.ours.results("vqa-x", self.rows("vqa-x")), strict=True))
        print("The likeliest beam:", share([invents(record, result["likeliest"], []) for record, result in ours]))
        print(
            "The beam that the check prefers:", share([invents(one, result["rationale"], []) for one, result in ours])
        )
        print(
            "That, unflagged:",
            share([invents(one, result["rationale"], result["unsupported"]) for one, result in ours]),
        )
        print("People:", share([invents(record, record.rationales[0], []) for record in records]))
        print("evqa's rationales flagged:", share([bool(result["unsupported"]) for _, result in ours]))
        true = [{"id": one.id, "image": one.image, "sentence": one.rationales[0]} for one in records]
        print(
            "People's rationales flagged:",
            share([bool(one["unsupported"]) for one in self.ours.checks("people", true)]),
        )

    def claims(self) -> None:
        for system in (self.ours, self.bare):
            print_claims(system.name, system.checks("claims", self.claim_rows))

    def float32(self) -> None:
        """The fast path's figures less those of plain torch, on the same records."""
        records, outcomes = self.records("grounded"), []
        for system in (self.ours, System("float32", self.out, self.ours.model, dtype="float32")):
            probes = zip(self.coco_probes, system.answers("probes", self.coco_probes), strict=True)
            answers = zip(records, system.answers("grounded", self.rows("grounded")), strict=True)
            support = np.array([one["support"] for one in system.checks("claims", self.claim_rows)])
            outcomes.append(
                {
                    "The probes": [is_right(probe, one["answer"]) for probe, one in probes],
                    "Accuracy on grounded": [answer_accuracy(record, one["answer"]) for record, one in answers],
                    "Claims ranked rightly": support[::2] > support[1::2],
                    "Claims judged rightly": (support >= 0.5) == (np.arange(len(support)) % 2 == 0),
                    "Support": support,
                }
            )
        for name, fast in outcomes[0].items():
            differences = np.array(fast, dtype=float) - np.array(outcomes[1][name], dtype=float)
            print(f"{name}: {share(differences)}; mean size {100 * np.abs(differences).mean():.1f}")

    def calibration(self) -> None:
        """Fit on one half of the photos and report on the other. The fit is what `config.calibration` should hold."""
        halves: list[list[list[float]]] = [[], []]
        for name in ("vqa-x", "a-okvqa"):
            for record, result in zip(self.records(name), self.ours.results(name, self.rows(name)), strict=True):
                if (accuracy := answer_accuracy(record, result["answer"])) is not None:
                    halves[half_of(record.image or "")].append([result["probability"], result["support"], accuracy])
        (probabilities, _, accuracies), judged = np.array(halves[0]).T, np.array(halves[1])
        calibration = fit_calibration(probabilities, accuracies)
        print(f"Fitted on {len(accuracies)} records: calibration {calibration}")
        penalty = self.ours.pipe.model.config.support_penalty
        scores = [
            lowered(Answer([], math.log(probability)).score(calibration), support, penalty)
            for probability, support, _ in judged
        ]
        for name, own in (("The raw probability", judged[:, 0]), ("score", np.array(scores))):
            print(f"{name}, on the other {len(judged)}: {json.dumps(score_quality(own, judged[:, 2]))}")
        print("The calibration error of chance alone, 5th, 50th and 95th percentiles:", chance_error(np.array(scores)))


def chance_error(scores: np.ndarray) -> list[float]:
    """What so few records would measure if each answer were right with exactly the probability of its score."""
    outcomes = np.random.default_rng(0).random((CHANCE_TRIALS, len(scores))) < scores
    errors = [calibration_summary(scores.tolist(), own.tolist())["ece"] for own in outcomes]
    return np.percentile(errors, [5, 50, 95]).round(3).tolist()


def score_quality(scores: np.ndarray, accuracies: np.ndarray) -> dict[str, Any]:
    def error(draws: np.ndarray) -> float:
        return calibration_summary(*(np.repeat(values, draws.astype(int)).tolist() for values in (scores, accuracies)))[
            "ece"
        ]

    def auroc(draws: np.ndarray) -> float:
        return roc_auc_score(accuracies > 0.5, scores, sample_weight=draws)

    statistics = {"calibration error": error, "AUROC": auroc}
    samples = resample(list(statistics.values()), len(scores))
    return {
        name: np.round([statistic(np.ones(len(scores))), *(percentile_interval(own) or [])], 3).tolist()
        for (name, statistic), own in zip(statistics.items(), samples, strict=True)
    }


def every_third_photo(rows: list[Row]) -> list[Row]:
    photos = list(dict.fromkeys(row["image"] for row in rows))[::3]
    return [row for row in rows if row["image"] in photos]


def print_claims(title: str, checks: list[Row]) -> None:
    """`checks` are of a true caption, then its false twin, and so on."""
    for name, even_odds in {"support": 0.5, "agreement": 0, "weakest": 0}.items():
        true, false = np.array([one[name] for one in checks]).reshape(-1, 2).T
        judged = ((true >= even_odds) * 1.0 + (false < even_odds)) / 2
        print(f"{title}, {name}: pairs {share(true > false)}; single sentences {share(judged)}")
    flagged = np.array([bool(one["unsupported"]) for one in checks]).reshape(-1, 2).T
    print(f"{title}, flagged: true {share(flagged[0])}; false {share(flagged[1])}")


def print_probes(title: str, probes: list[Row], results: list[Row]) -> None:
    outcomes = [
        (probe["kind"], is_right(probe, result["answer"])) for probe, result in zip(probes, results, strict=True)
    ]
    print(f"{title}: {share([right for _, right in outcomes])}", flush=True)
    for kind in KINDS:
        if own := [right for other, right in outcomes if other == kind]:
            print(f"  {kind}: {share(own)}", flush=True)


if __name__ == "__main__":
    parts = ["probes", "accuracy", "inventions", "claims", "calibration", "outside_coco", "probe_baselines"]
    parts += ["vts", "larger_backbone", "float32"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.data, arguments.out, arguments.model)
    for part in arguments.parts:
        getattr(benchmark, part)()
