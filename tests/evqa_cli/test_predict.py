import json
import shutil
from pathlib import Path

import pytest

from modeling_evqa import EvqaModel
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
    assert list(whole[0]) == ["id", "image", "question", "answer", "score", "rationale", "evidence", "unsupported"]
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


def mark_as_finished(folder):
    """So that a result that is made again shows."""
    (folder / "out.jsonl").write_text("".join(json.dumps(row | {"answer": "kept"}) + "\n" for row in rows(folder)))


def test_results_survive_any_change_in_other_records(predict, folder):
    (folder / "questions.txt").write_text("Why?\n")
    (folder / "3.png").write_bytes(b"damaged")
    assert predict("--questions", folder / "questions.txt", data=folder)[0] == 1
    mark_as_finished(folder)
    (folder / "3.png").unlink()
    (folder / "4.png").rename(folder / "00.png")
    shutil.copy(folder / "5.png", folder / "1.png")
    status, _, log = predict("--questions", folder / "questions.txt", data=folder)
    assert status == 0 and "done again: 1, such as 1-" in log and "stay at its end: 1" in log
    assert [row["image"] for row in rows(folder) if row["answer"] != "kept"] == ["00.png", "1.png"]
    assert (len(rows(folder)), rows(folder)[-1]["image"]) == (12, "4.png")
    assert json.loads((folder / "out.jsonl.run.json").read_text())["images"] == "."


def test_it_touches_only_its_own_files(predict, folder):
    theirs = [folder / f"out.jsonl.{suffix}" for suffix in ("part2", "partial", "run.json")]
    for file in theirs:
        file.write_text('{"id": "r1", "answer": "mine"}\n')
    assert "run.json: is damaged, or not from" in predict()[2]
    assert "mine" in theirs[-1].read_text()
    theirs.pop().unlink()
    assert predict()[0] == 0
    assert all("mine" in file.read_text() for file in theirs) and "mine" not in str(rows(folder))


def test_answers_to_explain_and_to_choose_among(predict, folder):
    table = (
        "id,image,question,given_answer,candidates\na,0.png,What?,Kq7,\nb,0.png,What?,,tan|teal\nc,0.png,What?,no,\n"
    )
    (folder / "table.csv").write_text(table)
    assert predict(data=folder / "table.csv")[0] == 0
    assert rows(folder)[0]["answer"] == "Kq7" and rows(folder)[1]["answer"] in ("tan", "teal")
    (folder / "table.csv").write_text(table.replace("Kq7", "yes"))
    assert predict(data=folder / "table.csv")[0] == 0
    assert rows(folder)[0]["answer"] == "yes"


def test_multiple_choice_needs_choices(predict, folder):
    status, _, error = predict("--multiple-choice")
    assert status == 1 and "record r0: --multiple-choice needs its 'choices'" in error
    (folder / "table.csv").write_text("image,question,A,B\n0.png,What?,tan,teal\n")
    assert predict("--multiple-choice", data=folder / "table.csv")[0] == 0
    assert rows(folder)[0]["answer"] in ("tan", "teal")


def test_a_token_stays_out_of_the_files_and_may_be_renewed(predict, folder, monkeypatch):
    monkeypatch.setattr("processing.images_evqa._download", lambda url: (folder / "0.png").open("rb"))
    table = "id,image,question\na,https://photos.invalid/get?id=7&token={0},Why?\n"
    table += ",https://photos.invalid/a?token=hush.hush,Why?\n"
    (folder / "table.csv").write_text(table.format("hush"))
    status, _, log = predict(data=folder / "table.csv")
    assert status == 0 and rows(folder)[0]["image"] == "https://photos.invalid/get?id=7"
    assert "hush" not in log + "".join(file.read_text() for file in folder.glob("out.jsonl*"))
    (folder / "table.csv").write_text(table.format("RENEWED"))
    assert "2 of 2 records are already done" in predict(data=folder / "table.csv")[2]


def test_escape_codes_do_not_reach_the_terminal(predict, folder):
    (folder / "1.png").write_bytes(b"damaged")
    (folder / "table.csv").write_text("id,image,question,\x1b[2Jx\n\x1b[31ma,1.png,Why?,\n\x1b[31mb,no.png,Why?,\n")
    for flags in ([], ["--skip-bad"]):
        error = predict(*flags, data=folder / "table.csv")[2]
        assert "\x1b" not in error and "\\x1b[31mb" in error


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
    assert not list(tmp_path.glob("*part*"))


def test_evaluate_runs_the_model_and_reports_reliance(evqa, checkpoint, squares):
    flags = ["--model", checkpoint, "--ground-on", "question", "--encoder", "none", "--no-java", "--verify", "--json"]
    status, output, _ = evqa("evaluate", squares, *flags)
    assert status == 0
    assert {name: row["count"] for name, row in json.loads(output)["reliance"].items()} == dict.fromkeys(
        ["ours", "random", "reference"], 12
    )


def test_evaluate_encodes_each_photo_once(evqa, checkpoint, folder, monkeypatch):
    monkeypatch.setattr("modeling_evqa.memory_evqa.REMEMBERED_BYTES", 0)  # four photos, of twelve
    encode, calls = EvqaModel.encode_regions, []
    monkeypatch.setattr(EvqaModel, "encode_regions", lambda *arguments: calls.append(1) or encode(*arguments))
    flags = ["--model", checkpoint, "--dtype", "float32", "--encoder", "none", "--no-java", "--json", "--resamples", 0]
    status, output, _ = evqa("evaluate", folder / "records.jsonl", *flags, "--batch-size", 2)
    assert (status, len(calls)) == (0, 12) and json.loads(output)["support"] is not None


def test_evaluate_checks_photos_first_and_keeps_its_predictions(evqa, checkpoint, folder):
    command = ["evaluate", folder / "records.jsonl", "--model", checkpoint, "--dtype", "float32", "--encoder", "none"]
    command += ["--no-java", "--json", "--resamples", 0, "--out", folder / "out.jsonl"]
    (folder / "11.png").write_bytes((folder / "11.png").read_bytes()[:80])
    status, _, error = evqa(*command)
    assert status == 1 and "record r11" in error and not (folder / "out.jsonl").exists()
    status, output, _ = evqa(*command, "--skip-bad")
    assert (status, json.loads(output)["count"], len(rows(folder))) == (0, 11, 11)
    shutil.copy(folder / "0.png", folder / "11.png")
    assert "11 of 12 records are already done" in evqa(*command)[2]
