import json
import os
import shutil
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from PIL import Image

from evqa_cli.page.forms import Thing, form_of
from processing.readers import read_records


def save(queue, name, **changes):
    item = queue.item(name)
    form = form_of(item.result)
    vars(form).update(changes)
    queue.save(item, form)


def test_the_least_trustworthy_result_is_first(work):
    assert list(work.queue().items) == ["doubted", "bare", "sure"]  # 0.4 halved, 0.3, 0.9


def test_only_a_record_can_say_that_nothing_is_there(work):
    save(work.queue(), "bare")
    assert "evidence" not in work.saved()[0]
    work.out.unlink()
    work.file.write_text(json.dumps({"id": "r", "image": "a.png", "question": "Why?", "answer": "a", "evidence": []}))
    save(work.queue(), "r")
    assert work.saved()[0]["evidence"] == []


def test_other_references_stay_until_their_field_is_changed(work):
    record = {"id": "r", "image": "a.png", "question": "Why?", "answers": ["a", "b", "b"], "rationales": ["x", "y"]}
    work.file.write_text(json.dumps(record))
    queue = work.queue()
    save(queue, "r")
    assert work.saved() == [record | {"image": "../a.png"}] and queue.item("r").status == "accepted"
    save(queue, "r", answer="c")
    assert (work.saved()[0]["answers"], work.saved()[0]["rationales"]) == (["c"], ["x", "y"])
    assert work.queue().item("r").status == "corrected"


def test_spans_fit_the_rationale_as_training_reads_it(work):
    things = [Thing("MAN", occurrence=1, boxes=[(1, 1, 90, 90)]), Thing("cafe\u0301", boxes=[(200, 200, 700, 500)])]
    save(work.queue(), "sure", rationale=" a man\u00a0in a cafe\u0301\n\nsees a man", things=things)
    [record] = read_records(work.out).records
    assert record.rationales == ["a man in a café sees a man"]
    assert [(item["phrase"], item["span"]) for item in record.evidence] == [("man", [23, 26]), ("café", [11, 15])]


@pytest.mark.parametrize(
    ("things", "cause"),
    [
        ([Thing("", boxes=[(1, 1, 9, 9)])], "has no phrase"),
        ([Thing("day", boxes=[(1, 1, 9, 9)])], "does not say “day”"),  # only the question does
        ([Thing("man", boxes=[(800, 1, 900, 9)])], "covers none of the photo"),
        ([Thing("man", boxes=[(1, 1, 9, 9)]), Thing("Man", absent=True)], "also marked absent"),
    ],
)
def test_a_form_that_training_would_misread_is_refused(work, things, cause):
    with pytest.raises(ValueError, match=cause):
        save(work.queue(), "sure", things=things)
    assert not work.saved()


def test_a_deleted_correction_can_be_restored_after_a_restart(work):
    queue = work.queue()
    save(queue, "sure", answer="no")
    queue.delete(queue.item("sure"), form_of(queue.item("sure").result))
    work.queue(None).narrow("All", "")  # the demo, on the same file, does not know this result
    item = work.queue().item("sure")
    assert (work.saved(), item.status, item.draft["answer"]) == ([], "deleted", "no")


def test_a_stale_tab_or_a_hand_edit_is_not_overwritten(work):
    queue = work.queue()
    save(queue, "sure", answer="no")
    with pytest.raises(ValueError, match="another tab"):
        queue.item("sure", revision="")
    work.out.write_text(json.dumps(work.saved()[0] | {"site": "north"}) + "\n")
    with pytest.raises(ValueError, match="changed by another program"):
        save(queue, "bare")
    save(work.queue(), "bare")
    assert [record.get("site") for record in work.saved()] == ["north", None]


def test_a_full_disk_loses_nothing(work, monkeypatch):
    queue = work.queue()
    save(queue, "sure")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"reviewed\.jsonl: No space"):
        patch.setattr(os, "fsync", full)
        save(queue, "bare")
    assert queue.item("bare").status == "waiting"
    save(queue, "doubted")
    assert [record["id"] for record in work.saved()] == ["sure", "doubted"]


def test_the_records_of_another_review_are_not_mixed_in(work):
    save(work.queue(), "sure")
    work.file.write_text(work.file.read_text().replace("a.png", "b.png"))
    with pytest.raises(ValueError, match="'sure' is about another photo"):
        work.queue()


def test_an_upload_is_saved_upright_smaller_and_without_metadata(work, model):
    exif = Image.Exif()
    exif[274], exif[315] = 6, "someone"
    Image.new("RGB", (4096, 3072)).save(work.folder / "phone.jpg", exif=exif)
    queue = work.queue(None)
    source = queue.photos.add((work.folder / "phone.jpg").read_bytes(), "phone.jpg", [])
    save(queue, queue.add(source, "Why?", model(source, "Why?")).id)
    with Image.open(read_records(work.out).records[0].image) as image:
        assert (image.size, dict(image.getexif())) == ((1536, 2048), {})


def test_an_upload_of_a_photo_under_review_is_that_photo(work):
    queue, photo = work.queue(), work.folder / "a.png"
    source = queue.photos.add(photo.read_bytes(), "a.png", [str(photo)])
    assert queue.find(source, "IS IT DAY").id == "sure"


def test_the_earlier_demos_file_opens(work):
    (work.out.parent / "photos").mkdir(parents=True)
    shutil.copy(work.folder / "a.png", work.out.parent / "photos/0123.png")
    record = {"id": "ab12", "image": "photos/0123.png", "question": "What?", "answer": "dog", "rationale": "a dog"}
    work.out.write_text(json.dumps(record | {"evidence": [{"phrase": "dog", "box": [10, 10, 500, 400]}]}) + "\n")
    item = work.queue(None).item("ab12")
    assert (item.status, form_of(item.result).things) == ("saved", [Thing("dog", boxes=[(10, 10, 500, 400)])])


@pytest.mark.parametrize(("out", "cause"), [("predictions.jsonl", "never overwritten"), ("out.csv", "ends in .jsonl")])
def test_a_wrong_output_is_refused(evqa, work, out, cause):
    status, _, error = evqa("review", work.file, "--out", work.folder / out)
    assert status == 1 and cause in error


def test_a_damaged_state_file_is_named(work):
    work.queue().state_file.write_text('{"format_version": 1}')
    with pytest.raises(ValueError, match=r"reviewed\.jsonl\.review\.json: is damaged"):
        work.queue()


def test_a_port_in_use_is_named(evqa, serve, work, free_port):
    serve(work.queue())
    status, _, error = evqa("demo", "--records", work.folder / "other.jsonl", "--port", free_port)
    assert status == 1 and f"cannot listen on port {free_port}" in error


@pytest.mark.parametrize("headers", [{"Origin": "http://localhost:1"}, {"Host": "photos.example"}])
def test_only_the_page_itself_is_answered(serve, work, headers):
    url = serve(work.queue()) + "review/start"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert json.load(direct.open(url, b""))["item"]["id"] == "doubted"
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(urllib.request.Request(url, b"", headers))


def test_reviewing_and_converting_import_no_torch():
    code = (
        "import sys, evqa_cli.review, evqa_cli.page.views, evqa_cli.formats.gallery; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
