import shutil

import pytest
from PIL import Image, ImageDraw

from processing import EvqaProcessor
from processing.spelling_evqa import as_sentence, from_sentence, special_spellings
from processing.tagger_evqa import Phrase


def test_one_tile_by_default_and_splitting_survives_a_save(build, tmp_path):
    model, processor = build()
    image = Image.new("RGB", (386, 190))
    assert processor(image, "What?")["pixel_values"][0].shape[:2] == (1, 1)
    processor.image_splitting = True
    processor.save_pretrained(tmp_path)
    batch = EvqaProcessor.from_pretrained(tmp_path)([image, Image.new("RGB", (9, 99))], ["What?", "Why?"])
    assert [pixels.shape[1] for pixels in batch["pixel_values"]] == [4 * 2 + 1, 1 * 4 + 1]
    assert len(model.generate(**batch).answer_ids) == 2


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_detector_sees_both_ends_of_a_wide_photo(build, preset):
    _, processor = build(preset)
    image = Image.new("RGB", (1000, 100))
    for left in (0, 900):
        ImageDraw.Draw(image).rectangle([left, 0, left + 99, 99], fill="white")
    pixels = processor.grounding.pixel_values(processor.load_photo(image))[0, 0]
    assert min(pixels[0, 0], pixels[0, -1]) > 1 > -1 > pixels[0, len(pixels) // 2]


def test_a_long_query_keeps_its_end_token(build):
    _, processor = build()
    sentences = ["z" * 40, "dog"]
    batch = processor.encode_phrases(sentences, [[Phrase(text, 0, len(text))] for text in sentences], [0, 0])
    assert batch["query_ids"].shape == (2, 16)
    assert batch["query_ids"][0, -1] == processor.grounding.tokenizer.eos_token_id
    assert batch["phrase_rows"].tolist() == [0, 1]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_an_overlong_rationale_keeps_the_photo_some_targets_and_its_end(build, photo, preset):
    _, processor = build(preset)
    batch = processor(photo, ["Why?"], rationales=["z" * 1500])
    assert batch["prefixes"][0]["input_ids"].tolist() == processor(photo, "Why?")["prefixes"][0]["input_ids"].tolist()
    assert (batch["labels"] >= 0).sum() == processor.max_rationale_tokens + 1
    assert batch["labels"][0, -1] == processor.end_token_id


def test_the_classifier_gets_soft_scores_and_no_sight_of_the_answer(build, photo):
    _, processor = build("paper")
    batch = processor(photo, ["Colour?"], answers=[["red"] * 8 + ["blue"] * 2], rationales=["the red square"])
    assert batch["answer_scores"][0].tolist() == pytest.approx([1, 0, 2 / 3])
    assert processor.tokenizer.decode(batch["input_ids"][batch["clue_mask"]]) == " the square"


def test_a_missing_part_is_refused_not_replaced(checkpoint, tmp_path):
    shutil.copytree(checkpoint, tmp_path / "copy", ignore=shutil.ignore_patterns("detector_tokenizer"))
    with pytest.raises(OSError, match="detector_tokenizer folder is missing"):
        EvqaProcessor.from_pretrained(tmp_path / "copy")


def test_lists_of_unequal_length_are_refused(build, photo):
    with pytest.raises(ValueError, match="answers must be a list with one entry for each of the 2"):
        build()[1]([photo, photo], ["a", "b"], answers=["x"])


@pytest.mark.parametrize("targets", [{}, {"answers": ["red", "red"]}])
def test_findings_come_after_the_photo_and_before_the_question(build, photo, targets):
    _, processor = build()
    batch = processor(photo, ["Why?", "Why?"], findings=["dog: none", None], **targets)
    rows = [
        processor.tokenizer.decode(ids[mask]) for ids, mask in zip(batch.input_ids, batch.attention_mask, strict=True)
    ]
    assert rows[0] == "dog: none\n" + rows[1] and rows[1].startswith("Why?\n")


@pytest.mark.parametrize(
    ("written", "answer"),
    [("Yes.", "yes"), ("Red and white.", "red and white"), ("A dog.", "a dog"), ("T-shirt.", "t-shirt"), ("2.", "2")]
    + [(f"{kept}.", kept) for kept in ("Kq7mXe2R", "Kq7mxe", "PPE-OK", "B12", "B", "New York", "iPhone", "b12")],
)
def test_an_answer_keeps_every_capital_but_a_sentences_first(written, answer):
    assert (from_sentence(written), as_sentence(answer)) == (answer, written)


def test_taught_spellings():
    assert special_spellings(["Paris", "Yes", "Red", "red", "PPE-OK"]) == {"paris": "Paris", "ppe-ok": "PPE-OK"}
