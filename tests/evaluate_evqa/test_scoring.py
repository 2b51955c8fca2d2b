import json
import subprocess
import sys

import numpy as np
import pytest

from evaluate_evqa import System, bootstrap_interval, calibration_summary, score_systems
from evaluate_evqa.tables import format_text
from processing.records import Record

RECORDS = [Record(str(i), "?", answers=["yes"], rationales=[f"there are {i} dogs here"]) for i in range(40)]


def system(right, name="system"):
    results = {r.id: {"answer": "yes" if int(r.id) in right else "no", "rationale": r.rationales[0]} for r in RECORDS}
    return System(name, results)


def score(records, *systems, **options):
    return score_systems(records, systems, java=False, resamples=200, **options)


def test_cider_of_one_record_is_undefined_with_a_reason():
    [summary] = score(RECORDS[:1], system({0}), allow_partial=True)
    assert summary["cider"] is summary["filtered"]["cider"] is None
    assert "two records" in summary["unavailable"]["cider"]
    assert summary["rouge_l"] == pytest.approx(100)


def test_no_right_answers_leaves_the_filtered_scores_null():
    [summary] = score(RECORDS, system(set()))
    assert (summary["accuracy"], summary["filtered"]["count"], summary["filtered"]["bleu4"]) == (0, 0, None)
    json.dumps(summary, allow_nan=False)
    text = format_text([summary])
    assert all(label in text for label in ("Unfiltered", "Filtered", "any credit", "Reference answers", "exact match"))


def test_paired_interval_sees_a_gain_that_separate_intervals_hide():
    first, second, same = score(RECORDS, system(range(20)), system(range(26), "better"), system(range(20), "same"))
    assert first["intervals"]["accuracy"][1] > second["intervals"]["accuracy"][0]
    assert second["difference"]["accuracy"] == pytest.approx(15)
    assert second["difference"]["intervals"]["accuracy"][0] > 0
    assert same["difference"]["intervals"]["accuracy"] == same["filtered"]["difference"]["intervals"]["cider"] == [0, 0]


def test_difficult_questions_count_only_in_multiple_choice():
    shared = {"answers": ["cab"] * 10, "layout": "a-okvqa", "choices": ["cab", "bus"], "correct_choice": "cab"}
    records = [Record("1", "?", **shared), Record("2", "?", difficult=True, **shared)]
    answers = System("system", {"1": {"answer": "cab"}, "2": {"answer": "bus"}})
    [direct], [choice] = score(records, answers), score(records, answers, multiple_choice=True)
    assert (direct["accuracy"], direct["counts"]["accuracy"], direct["protocol"]["difficult_excluded"]) == (100, 1, 1)
    assert (choice["accuracy"], choice["counts"]["accuracy"], choice["protocol"]["difficult_excluded"]) == (50, 2, 0)


def test_each_metric_covers_only_the_records_with_its_references():
    box = [{"phrase": "dog", "box": [0, 0, 10, 10]}]
    records = [Record("1", "?", answers=["2"], evidence=box), Record("2", "?", answers=["no"], rationales=["a b"])]
    result = {"answer": "two", "rationale": "a b", "evidence": box}
    [summary] = score(records, System("system", {"1": result, "2": result}))
    assert [summary[key] for key in ("ap", "rouge_l", "accuracy_number", "accuracy_yes_no")] == [100, 100, 100, 0]
    assert (summary["counts"]["boxes"], summary["counts"]["text"], summary["accuracy_other"]) == (1, 1, None)


def test_missing_and_unknown_ids_are_refused_unless_allowed():
    partial = system(range(40))
    partial.results["stray"] = partial.results.pop("7")
    with pytest.raises(ValueError, match=r"1 of 40 records \('7'\).*'stray'.*--allow-partial"):
        score(RECORDS, partial)
    summaries = score(RECORDS, partial, allow_partial=True)
    assert summaries[0]["count"] == 39
    assert "39 of 40" in format_text(summaries)
    assert "1 predictions have ids that the data lacks" in format_text(summaries)


@pytest.mark.parametrize(("layout", "warning"), [("vqa-x", "are filtered"), ("gqa-rex", "not comparable")])
def test_published_protocols_are_named(layout, warning):
    record = Record("1", "?", rationales=["it is red"], layout=layout)
    assert warning in format_text(score([record], System("system", {"1": {"rationale": "red"}})))


def test_bootstrap_interval_agrees_with_the_standard_error():
    values = np.random.default_rng(1).normal(5, 2, 400)
    margin = 1.96 * values.std() / 20
    assert bootstrap_interval(values) == pytest.approx([values.mean() - margin, values.mean() + margin], abs=0.03)
    assert bootstrap_interval([]) is bootstrap_interval([None]) is None


def test_calibration_of_a_worked_case():
    summary = calibration_summary([1.0, 0.9, 0.25, 0.25], [1, 0.6, 1, 0])
    assert summary["ece"] == pytest.approx(0.5 * (0.95 - 0.8) + 0.5 * (0.5 - 0.25))
    assert [(row["coverage"], row["accuracy"]) for row in summary["coverage"]] == [(0.25, 1), (0.5, 0.8), (1, 0.65)]


def test_importing_the_metrics_loads_no_model_library():
    code = "import sys, evaluate_evqa; print(sorted({'torch', 'transformers', 'datasets'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
