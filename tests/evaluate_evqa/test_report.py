import os
import re

import pytest

from evaluate_evqa import System, score_systems
from evaluate_evqa.report import write_report
from processing.records import Record

RECORDS = [Record(str(index), "Wet?", answers=["yes"]) for index in range(8)]
RESULTS = {
    record.id: {"answer": "no" if index < 4 else "yes", "rationale": "a dog swims", "evidence": []}
    for index, record in enumerate(RECORDS)
}


def report(file, results=RESULTS):
    systems = [System("ours", results)]
    write_report(file, RECORDS, systems, score_systems(RECORDS, systems, java=False, resamples=0), gallery_size=4)
    return file.read_text("utf-8")


def test_counts_are_of_all_records_and_filters_are_of_faults_that_exist(tmp_path):
    page = report(tmp_path / "page.html")
    assert "4 of 8 answers are wrong" in page
    assert re.findall(r"<label[^>]*>(.*?)</label>", page) == ["All", "Wrong answers: 4 (2 shown)"]
    assert re.findall(r'<th scope="col">(.*?)</th>', page)[:2] == ["Records", "Accuracy"]


def test_an_unsupported_phrase_shows_as_such(tmp_path):
    page = report(tmp_path / "page.html", RESULTS | {"0": RESULTS["0"] | {"unsupported": [{"phrase": "dog"}]}})
    assert "a <s>dog</s> swims" in page and "Unsupported phrases: 1<" in page


def test_a_full_disk_leaves_the_earlier_page_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "page.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"page\.html: No space left"):
        report(tmp_path / "page.html")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
