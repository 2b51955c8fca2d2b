"""`predictions/` was written by commit 67b96ca, with a tiny export of format 1, and then cut in its fourth line."""

import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("predictions"), tmp_path / "run")


@pytest.fixture
def resume(evqa, folder, checkpoint, monkeypatch):
    saved = json.loads((folder / "half.jsonl.run.json").read_text())
    monkeypatch.setattr("modeling_evqa.loading.model_digest", lambda _: saved["settings"]["model"])

    def resume():
        out = folder / "half.jsonl"
        status, _, log = evqa(
            "predict", folder / "records.jsonl", "--out", out, "--model", checkpoint, "--dtype", "float32"
        )
        assert status == 0, log
        assert [json.loads(line)["id"] for line in out.read_text().splitlines()] == list("012345")
        return log, out.read_text().splitlines()

    return resume


def test_a_half_finished_file_resumes(resume, folder):
    finished = (folder / "half.jsonl").read_text().splitlines()[:3]
    log, lines = resume()
    assert "3 of 6 records are already done" in log and lines[:3] == finished
    assert "6 of 6 records are already done" in resume()[0]


def test_a_second_process_part_is_taken_in_and_a_users_file_is_not(resume, folder):
    first, second, third = (folder / "half.jsonl").read_text().splitlines()[:3]
    (folder / "half.jsonl").write_text(f"{first}\n{second}\n")
    (folder / "half.jsonl.part1").write_text(f"{third}\n")
    (folder / "half.jsonl.part2").write_text('{"id": "4", "answer": "mine"}\n')
    log, lines = resume()
    assert "3 of 6 records are already done" in log and lines[2] == third
    assert [file.name for file in folder.glob("*.part*")] == ["half.jsonl.part2"]


def test_a_changed_photo_is_done_again(resume, folder):
    shutil.copy(folder / "5.png", folder / "1.png")
    assert "2 of 6 records are already done" in resume()[0]
