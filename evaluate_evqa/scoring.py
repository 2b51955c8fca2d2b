"""Score systems on the same records: every metric, unfiltered and filtered, with intervals and paired differences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from processing.records import Record

from . import answers, java_metrics
from .bootstrap import RESAMPLES, Statistic, mean_of, percentile_interval, resample
from .box_precision import BoxMatches
from .calibration import calibration_summary
from .overlap import Tokens, bleu4, ngram_statistics, rouge_l
from .phrase_recall import phrase_statistics, reference_sentence
from .predictions import FIELDS, System, records_to_score
from .ptb import tokenize
from .similarity import TextEncoder
from .vts_score import vts_of

TEXT_METRICS = ("bleu4", "meteor", "rouge_l", "cider", "spice")
BOX_METRICS = ("ap", "ap_50_95")
PHRASE_METRICS = ("recall_at_1", "phrase_recall", "phrase_precision")
CHECK_METRICS = ("support", "flagged")
ANSWER_TYPES = {"accuracy_number": "number", "accuracy_yes_no": "yes/no", "accuracy_other": "other"}
METRICS = (*TEXT_METRICS, "ts", *BOX_METRICS, "vts", *PHRASE_METRICS, *CHECK_METRICS, *ANSWER_TYPES, "accuracy")


@dataclass
class _Sheet:
    """One system's metrics as statistics, and the reason for each that it lacks."""

    size: int
    statistics: dict[str, Statistic] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    covered: dict[str, np.ndarray] = field(default_factory=dict)  # the records behind each family of metrics
    accuracies: np.ndarray | None = None
    filtered_cider: Statistic | None = None

    def lacks(self, keys: Sequence[str], reason: str) -> None:
        self.unavailable.update(dict.fromkeys(keys, reason))

    def within(self, kept: np.ndarray) -> "_Sheet":
        """The same metrics over the records where `kept` holds."""

        def masked(statistic: Statistic) -> Statistic:
            return lambda draws: statistic(draws * kept)

        statistics = {key: masked(value) for key, value in self.statistics.items() if key != "cider"}
        if self.filtered_cider:
            statistics["cider"] = self.filtered_cider
        return _Sheet(self.size, statistics, covered={family: mask & kept for family, mask in self.covered.items()})


def _spread(values: Sequence[float] | np.ndarray, mask: np.ndarray) -> np.ndarray:
    """One value for each record: `values` where `mask` holds, and NaN elsewhere."""
    spread = np.full(len(mask), np.nan)
    spread[mask] = values
    return spread


def _corpus_score(formula: Callable[[np.ndarray], float], rows: np.ndarray, mask: np.ndarray) -> Statistic:
    return lambda draws: 100 * formula(kept @ rows) if (kept := draws[mask]).any() else np.nan


def _has_word_weights(references: list[list[Tokens]]) -> bool:
    """CIDEr gives no weight to a word that every record has, so one record, or copies of one, would score 0."""
    return len({frozenset(map(tuple, group)) for group in references}) > 1


def _score_answers(sheet: _Sheet, records: list[Record], given: list[str], multiple_choice: bool) -> None:
    scores = [answers.answer_accuracy(*pair, multiple_choice) for pair in zip(records, given, strict=True)]
    sheet.accuracies = np.array(scores, dtype=float)
    sheet.covered["accuracy"] = ~np.isnan(sheet.accuracies)
    sheet.statistics["accuracy"] = mean_of(sheet.accuracies, 100)
    types = np.array([answers.answer_type(record) for record in records])
    for key, kind in ANSWER_TYPES.items():
        sheet.covered[key] = sheet.covered["accuracy"] & (types == kind)
        sheet.statistics[key] = mean_of(np.where(types == kind, sheet.accuracies, np.nan), 100)
        if not sheet.covered[key].any():
            sheet.lacks([key], "no scored record has this answer type")


def _score_text(
    sheet: _Sheet,
    given: list[str],
    references: list[list[Tokens]],
    right: np.ndarray,
    java: bool,
    timeout: float | None,
) -> None:
    mask = sheet.covered["text"] = np.array([bool(group) for group in references])
    predicted, groups = [tokenize(text) for text in compress(given, mask)], list(compress(references, mask))
    pairs = list(zip(predicted, groups, strict=True))
    counts, cider = ngram_statistics(predicted, groups)
    sheet.statistics["bleu4"] = _corpus_score(bleu4, counts, mask)
    sheet.statistics["rouge_l"] = mean_of(_spread([rouge_l(*pair) for pair in pairs], mask), 100)
    if _has_word_weights(groups):
        sheet.statistics["cider"] = mean_of(_spread(cider, mask), 100)
    else:
        sheet.lacks(["cider"], "its word weights need at least two records with different references")
    # Published filtered scores run coco-caption on the right answers alone, so the word weights come from those.
    kept_predicted, kept_groups = list(compress(predicted, right[mask])), list(compress(groups, right[mask]))
    if _has_word_weights(kept_groups):
        sheet.filtered_cider = mean_of(_spread(ngram_statistics(kept_predicted, kept_groups)[1], mask & right), 100)

    if not java:
        sheet.lacks(["meteor", "spice"], "Java was turned off")
        return
    try:
        rows = java_metrics.meteor_statistics(pairs, timeout)
        sheet.statistics["meteor"] = _corpus_score(java_metrics.meteor, rows, mask)
    except java_metrics.Unavailable as error:
        sheet.lacks(["meteor"], str(error))
    try:
        sheet.statistics["spice"] = mean_of(_spread(java_metrics.spice_scores(pairs, timeout), mask), 100)
    except java_metrics.Unavailable as error:
        sheet.lacks(["spice"], str(error))


def _score_vts(sheet: _Sheet, records: list[Record], system: System, encoder: TextEncoder | None) -> None:
    results = [system.results[record.id] for record in records]
    if "text" in sheet.covered and encoder:
        texts = [result.get("rationale", "") for result in results]
        sheet.statistics["ts"] = mean_of(encoder.similarities(texts, [record.rationales for record in records]), 100)
    elif "text" in sheet.covered:
        sheet.lacks(["ts"], "no text encoder was loaded; name one with --encoder")
    if not any(record.evidence for record in records):
        sheet.lacks(BOX_METRICS, "the data has no reference boxes")
    elif not system.gives("evidence") and system.reference_boxes:
        sheet.lacks(BOX_METRICS, "only the reference sentences were grounded")
    elif not system.gives("evidence"):
        sheet.lacks(BOX_METRICS, "the system gives no boxes; --ground adds our detector's")
    else:
        boxes = BoxMatches([result.get("evidence", []) for result in results], [record.evidence for record in records])
        sheet.statistics.update(ap=boxes.ap, ap_50_95=boxes.ap_50_95)
        sheet.covered["boxes"] = np.array([record.evidence is not None for record in records])
    if reason := sheet.unavailable.get("ap") or sheet.unavailable.get("ts"):
        sheet.lacks(["vts"], reason)
    else:
        sheet.statistics["vts"] = vts_of(sheet.statistics["ts"], sheet.statistics["ap"])


def _score_phrases(sheet: _Sheet, records: list[Record], system: System) -> None:
    if not any(item.get("phrase") for record in records for item in record.evidence or []):
        sheet.lacks(PHRASE_METRICS, "the data has no reference boxes")
        return
    if system.reference_boxes:
        evidence = [system.reference_boxes.get(record.id, []) for record in records]
        best = [system.best_reference_boxes.get(record.id, []) for record in records]
    elif all(_grounds_the_reference(system.results[record.id], record) for record in records if record.evidence):
        evidence = best = [system.results[record.id].get("evidence", []) for record in records]
        if not any(item.get("span") or item.get("phrase") for items in evidence for item in items):
            sheet.lacks(PHRASE_METRICS, "the system gives no boxes with a phrase or a span")
            return
    else:
        sheet.lacks(PHRASE_METRICS, "its sentences are not the references', so their phrases cannot be paired")
        return
    sheet.statistics.update(phrase_statistics(records, evidence, best))
    sheet.covered["phrases"] = np.array([bool(record.evidence) for record in records])
    if not any(evidence):
        sheet.lacks(["phrase_precision"], "no phrase got a box")


def _score_checks(sheet: _Sheet, records: list[Record], system: System) -> None:
    if not system.checks:
        if system.gives("rationale"):
            sheet.lacks(CHECK_METRICS, "--check judges its rationales against the photos")
        return
    checks = [system.checks.get(record.id) for record in records]
    sheet.statistics["support"] = mean_of([one["support"] if one else None for one in checks], scale=100)
    sheet.statistics["flagged"] = mean_of([bool(one["unsupported"]) if one else None for one in checks], scale=100)


def _grounds_the_reference(result: dict, record: Record) -> bool:
    """Boxes without a rationale are taken to be for the reference's."""
    return "rationale" not in result or result["rationale"] in (*record.rationales[:1], reference_sentence(record))


def _summarise(sheet: _Sheet, resamples: int) -> tuple[dict, dict[str, np.ndarray]]:
    """A sheet's figures, and its bootstrap samples. One seed serves every sheet, which pairs them."""
    values = {key: statistic(np.ones(sheet.size)) for key, statistic in sheet.statistics.items()}
    values = {key: float(value) for key, value in values.items() if not np.isnan(value)}
    samples = dict(zip(values, resample([sheet.statistics[key] for key in values], sheet.size, resamples), strict=True))
    return {
        **{key: values.get(key) for key in METRICS},
        "counts": {family: int(mask.sum()) for family, mask in sheet.covered.items()},
        "intervals": {key: percentile_interval(samples[key]) for key in METRICS if key in samples},
    }, samples


def _calibration(sheet: _Sheet, results: list[dict]) -> dict | None:
    if sheet.accuracies is not None:
        scores = [result.get("score", np.nan) for result in compress(results, sheet.covered["accuracy"])]
        if all(0 <= score <= 1 for score in scores):
            return calibration_summary(scores, sheet.accuracies[sheet.covered["accuracy"]].tolist())
    sheet.lacks(["calibration"], "it needs reference answers, and a score from 0 to 1 with every answer")
    return None


def _notes(system: System, results: list[dict], known_ids: set[str]) -> list[str]:
    notes = list(system.notes)
    if unknown := sum(name not in known_ids for name in system.results):
        notes.append(f"{unknown:,} predictions have ids that the data lacks, and are not scored.")
    for key in filter(system.gives, FIELDS):
        if absent := sum(key not in result for result in results):
            notes.append(f"{absent:,} predictions have no {key}, which is scored as empty.")
    if system.grounded_by_us:
        notes.append("Its AP and vtS use boxes that evqa's detector found for its text, not boxes of its own.")
    return notes


def _protocol(records: list[Record], total: int, filter_rule: str, multiple_choice: bool) -> dict:
    rules = [answers.accuracy_rule(record, multiple_choice) for record in records]
    layouts = {record.layout for record in records}
    difficult = 0 if multiple_choice else sum(record.difficult for record in records)
    few = sum(rule == "soft" and len(record.answers) < 4 for rule, record in zip(rules, records, strict=True))
    notes: dict[str, object] = {
        f"Partial score: {len(records):,} of {total:,} records.": len(records) < total,
        f"{difficult:,} difficult questions are left out of accuracy and of the filtered scores.": difficult,
        f"{few:,} records have two or three answers, read as votes, which cannot score 100: see --answers-are.": few,
        "Published VQA-X text scores are filtered: compare them with the filtered table.": layouts & {"vqa-x", "e-vil"},
        "Published GQA-REX text scores use #n region tokens: these plain-text scores are not comparable.": (
            "gqa-rex" in layouts
        ),
    }
    return {
        "accuracy": "; ".join(text for rule, text in answers.ACCURACY_RULES.items() if rule in rules) or None,
        "multiple_choice": multiple_choice,
        "filter_rule": filter_rule,
        "filter": answers.FILTER_RULES["any" if multiple_choice else filter_rule],
        "text": "how far a rationale shares its words with the references, as coco-caption measures it (METEOR 1.5)",
        "boxes": (
            "a box is right if it overlaps a reference box by half (IoU 0.5), whatever its phrase. "
            "AP is COCO's average precision, over the records whose boxes are labelled"
        ),
        "phrases": "a boxed phrase of the reference sentence is found if its best box has an IoU of 0.5 or more",
        "gold_answers": "evqa's model never sees them, but nothing here can tell whether a file's system did",
        "difficult_excluded": difficult,
        "notes": [note for note, applies in notes.items() if applies],
    }


def score_systems(
    records: Sequence[Record],
    systems: Sequence[System],
    encoder: TextEncoder | None = None,
    *,
    allow_partial: bool = False,
    multiple_choice: bool = False,
    filter_rule: str = "any",
    java: bool = True,
    java_timeout: float | None = None,
    resamples: int = RESAMPLES,
) -> list[dict]:
    """One summary a system. Each after the first has `difference`: itself minus the first, with paired intervals."""
    if filter_rule not in answers.FILTER_RULES:
        raise ValueError(f"filter_rule is {filter_rule!r}; choose from {', '.join(answers.FILTER_RULES)}")
    scored = records_to_score(records, systems, allow_partial)
    protocol = _protocol(scored, len(records), filter_rule, multiple_choice)
    protocol["intervals"] = (
        f"95% confidence intervals, from {resamples:,} bootstrap resamples of the records" if resamples else None
    )
    references = [[tokenize(text) for text in record.rationales] for record in scored]
    summaries, sample_sets = [], []
    for system in systems:
        results = [system.results[record.id] for record in scored]
        sheet, right = _Sheet(len(scored)), np.zeros(len(scored), dtype=bool)
        if not protocol["accuracy"] or not system.gives("answer"):
            side = "the system gives no" if protocol["accuracy"] else "the data has no reference"
            sheet.lacks([*ANSWER_TYPES, "accuracy"], f"{side} answers")
        else:
            given = [result.get("answer", "") for result in results]
            _score_answers(sheet, scored, given, multiple_choice)
            right[:] = [
                answers.rightly_answered(*pair, filter_rule, multiple_choice)
                for pair in zip(scored, given, strict=True)
            ]
        if not any(references) or not system.gives("rationale"):
            side = "the system gives no" if any(references) else "the data has no reference"
            sheet.lacks([*TEXT_METRICS, "ts"], f"{side} rationales")
        else:
            _score_text(
                sheet, [result.get("rationale", "") for result in results], references, right, java, java_timeout
            )
        _score_vts(sheet, scored, system, encoder)
        _score_phrases(sheet, scored, system)
        _score_checks(sheet, scored, system)

        overall, samples = _summarise(sheet, resamples)
        filtered, filtered_samples = _summarise(sheet.within(right), resamples)
        sample_sets.append((samples, filtered_samples))
        summaries.append(
            {
                "name": system.name,
                "count": len(scored),
                **overall,
                "filtered": {"count": int(right.sum()), **filtered},
                "calibration": _calibration(sheet, results),
                "encoder": encoder.name if encoder else None,
                "grounded_by_us": system.grounded_by_us,
                "unavailable": sheet.unavailable,
                "notes": _notes(system, results, {record.id for record in records}),
                "protocol": protocol,
            }
        )
    for summary, (samples, filtered_samples) in zip(summaries[1:], sample_sets[1:], strict=True):
        _add_difference(summary, samples, summaries[0], sample_sets[0][0])
        _add_difference(summary["filtered"], filtered_samples, summaries[0]["filtered"], sample_sets[0][1])
    return summaries


def _add_difference(scores: dict, samples: dict, baseline: dict, baseline_samples: dict) -> None:
    shared = [key for key in METRICS if key in samples and key in baseline_samples]
    scores["difference"] = {
        **{key: scores[key] - baseline[key] for key in shared},
        "intervals": {key: percentile_interval(samples[key] - baseline_samples[key]) for key in shared},
    }
