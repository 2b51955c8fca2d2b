import json
import shutil
from pathlib import Path

import pytest

from tests.results import assert_same


@pytest.fixture
def folder(squares, tmp_path):
    return shutil.copytree(squares.parent, tmp_path / "data")


@pytest.fixture
def predict(evqa, checkpoint, folder):
    def predict(*flags, data=folder / "records.jsonl"):
        return evqa("predict", data, "--out", folder / "out.jsonl", "--model", checkpoint, "--dtype", "float32", *flags)

    return predict


def rows(folder):
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


def test_a_file_cut_mid_line_resumes(predict, folder):
    assert predict()[0] == 0
    whole = rows(folder)
    assert [row["id"] for row in whole] == [f"r{index}" for index in range(12)]
    assert list(whole[0]) == ["id", "image", "question", "answer", "score", "rationale", "evidence"]
    lines = (folder / "out.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "out.jsonl").write_bytes(b"".join(lines[:5]) + lines[5][:20])
    status, _, log = predict()
    assert status == 0 and "5 of 12 records are already done" in log
    assert_same(rows(folder), whole)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named(predict, monkeypatch):
    monkeypatch.setattr("evqa_cli.prediction_log.PredictionLog.file_for", lambda *_: Path("/dev/full"))
    status, _, error = predict()
    assert status == 1 and "out.jsonl: No space left on device; run the same command again" in error


def test_it_refuses_to_mix_runs(predict, folder, build, tmp_path):
    predict("--limit", 3)
    before = (folder / "out.jsonl").read_bytes()
    for part in build("paper"):
        part.save_pretrained(tmp_path / "other")
    (folder / "other.jsonl").write_text((folder / "records.jsonl").read_text().replace("What", "Which"))
    assert "another model" in predict("--model", tmp_path / "other")[2]
    assert "another threshold" in predict("--threshold", 0.5)[2]
    assert "other records" in predict(data=folder / "other.jsonl")[2]
    shutil.copy(folder / "5.png", folder / "1.png")
    assert "another photo named 1.png" in predict()[2]
    (folder / "out.jsonl.run.json").unlink()
    assert "not from `evqa predict`" in predict()[2]
    assert (folder / "out.jsonl").read_bytes() == before


def test_a_failed_photo_is_reported_and_retried(predict, folder):
    (folder / "3.png").write_bytes((folder / "3.png").read_bytes()[:80])
    status, _, error = predict()
    assert status == 1 and "record r3" in error and "3.png" in error and "1 of 12 records failed" in error
    assert len(rows(folder)) == 11
    shutil.copy(folder / "0.png", folder / "3.png")
    assert predict()[0] == 0
    assert [row["id"] for row in rows(folder)] == [f"r{index}" for index in range(12)]


def test_a_folder_of_photos(predict, folder):
    (folder / "questions.txt").write_text("Why?\n\nA dog?\n")
    assert predict("--questions", folder / "questions.txt", data=folder)[0] == 0
    assert len({(row["image"], row["question"]) for row in rows(folder)}) == 24


def test_two_ranks_predict_each_record_once(predict, two_ranks, folder, checkpoint, tmp_path):
    predict()
    log = two_ranks(
        "predict",
        folder / "records.jsonl",
        "--out",
        tmp_path / "out.jsonl",
        "--model",
        checkpoint,
        "--dtype",
        "float32",
    )
    assert "6/6" in log  # the first rank's half
    assert [row["id"] for row in rows(tmp_path)] == [row["id"] for row in rows(folder)]
    assert_same(rows(tmp_path), rows(folder))
    assert not list(tmp_path.glob("*.part*"))


def test_evaluate_runs_the_model_and_reports_reliance(evqa, checkpoint, squares):
    flags = ["--model", checkpoint, "--ground-on", "question", "--encoder", "none", "--no-java", "--verify", "--json"]
    status, output, _ = evqa("evaluate", squares, *flags)
    assert status == 0
    assert {name: row["count"] for name, row in json.loads(output)["reliance"].items()} == dict.fromkeys(
        ["ours", "random", "reference"], 12
    )
