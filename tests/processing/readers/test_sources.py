from functools import partial
from pathlib import Path

import datasets
import huggingface_hub
import pytest

from processing.readers import read_records
from processing.readers.photos import PhotoFinder


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("img_1.jpg", "IMG_1.JPG"),
        ("IMG_1", "IMG_1.JPG"),
        ("C:/Users/me/IMG_1.JPG", "IMG_1.JPG"),
        ("../elsewhere/IMG_1.JPG", "IMG_1.JPG"),
        ("C:/data/cats/2.png", "cats/2.png"),
        ("/home/me/dogs/2.png", "2.png"),
        ("cats/IMG_1.JPG", None),
        ("cats/2.png", "cats/2.png"),
        ("139", "val2014/COCO_val2014_000000000139.jpg"),
        ("139.jpg", None),
        ("cats", None),
    ],
)
def test_finding_photos(tmp_path, name, found):
    touch(tmp_path, "IMG_1.JPG", "2.png", "cats/2.png", "val2014/COCO_val2014_000000000139.jpg")
    assert PhotoFinder([tmp_path]).find(name) == (found and str(tmp_path / found))


def test_two_foreign_paths_never_share_a_photo(tmp_path):
    touch(tmp_path, "1.png")
    finder = PhotoFinder([tmp_path])
    finder.find("C:/data/cats/1.png")
    with pytest.raises(ValueError, match="would both be"):
        finder.find("C:/data/dogs/1.png")


def test_a_folder_gives_every_format_follows_links_and_names_what_it_leaves(tmp_path):
    photos = ["a.jfif", "b.jp2", "c.ppm", "d.tga"]
    touch(tmp_path / "photos", *photos, "e.CR2", "f.cr2")
    touch(tmp_path, "elsewhere/g.jpg")
    (tmp_path / "photos" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "circle").symlink_to(tmp_path / "photos")
    (tmp_path / "questions.txt").write_text("Why?")
    result = read_records(tmp_path / "photos", questions=tmp_path / "questions.txt")
    assert [record.image_name for record in result.records] == [*photos, "linked/g.jpg"]
    assert result.notes == ["files not read as photos: 2 .cr2"]


def test_published_rows_may_repeat_a_photo_and_question(tmp_path):
    datasets.Dataset.from_dict({"image": ["a.jpg"] * 3, "question": ["Why?"] * 3}).to_parquet(tmp_path / "a.parquet")
    first, *others = (record.id for record in read_records(tmp_path / "a.parquet", photos="ignored").records)
    assert others == [f"{first}-2", f"{first}-3"]


def test_absent_photos_may_be_optional(tmp_path):
    touch(tmp_path, "cats/a.jpg")
    (tmp_path / "data.csv").write_text("image,question\ncats\\a.jpg,Why?\nb.jpg,Why?\nhttps://example.org/c,Why?\n")
    images = [record.image for record in read_records(tmp_path / "data.csv", photos="optional").records]
    assert images == [str(tmp_path / "cats" / "a.jpg"), None, "https://example.org/c"]


def test_a_folder_asks_every_question_of_every_photo(tmp_path):
    touch(tmp_path, "b.PNG", "a/b.PNG", "._b.PNG", "notes.md")
    (tmp_path / "questions.txt").write_text("Why?\n\nHow?\n")
    records = read_records(tmp_path, questions=tmp_path / "questions.txt").records
    asked = [(record.image_name, record.question) for record in records]
    assert asked == [("a/b.PNG", "Why?"), ("a/b.PNG", "How?"), ("b.PNG", "Why?"), ("b.PNG", "How?")]
    with pytest.raises(ValueError, match="--questions"):
        read_records(tmp_path)


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    """A data set repository's files, with photos inside Parquet and answers stored as class indices."""
    cache = partial(huggingface_hub.cached_assets_path, assets_dir=tmp_path / "assets")
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", cache)
    features = datasets.Features(
        image=datasets.Image(), question=datasets.Value("string"), answer=datasets.ClassLabel(names=["no", "yes"])
    )
    rows = {"image": [{"bytes": b"photo", "path": "a.jpg"}] * 2, "question": ["Wet?", "Dry?"], "answer": [1, 0]}
    for split in ("train", "test"):
        datasets.Dataset.from_dict(rows, features=features).to_parquet(tmp_path / "repo" / f"{split}.parquet")
    return tmp_path / "repo"


def check_embedded(records, tmp_path):
    assert [record.answers for record in records] == [["yes"], ["no"]]
    (photo,) = {Path(record.image) for record in records}
    assert photo.read_bytes() == b"photo"
    assert photo.is_relative_to(tmp_path / "assets")
    assert records[0].image_name == photo.name


def test_parquet_with_embedded_photos(embedded, tmp_path):
    check_embedded(read_records(embedded / "test.parquet").records, tmp_path)


def test_hub_data_set(embedded, tmp_path, monkeypatch):
    load, repos = datasets.load_dataset, {"someone/photos": str(embedded)}
    monkeypatch.setattr(
        datasets,
        "load_dataset",
        lambda repo, name, split: load(repos[repo], name, split=split, cache_dir=tmp_path / "c"),
    )
    check_embedded(read_records("someone/photos", split="test").records, tmp_path)
    with pytest.raises(ValueError, match="choose one with --split"):
        read_records("someone/photos")
    with pytest.raises(FileNotFoundError, match="no such file"):
        read_records("someone/photos.csv")
