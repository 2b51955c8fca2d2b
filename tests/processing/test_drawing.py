import numpy as np
import pytest
from PIL import Image, ImageColor

from processing import drawing_evqa
from processing.drawing_evqa import DOUBT, TAG_HEIGHT, draw_result, place_tag
from processing.images_evqa import Photo
from processing.marks_evqa import PALETTE, Piece, find_phrase, split_at_phrases

PHOTO = Photo(Image.new("RGB", (180, 90)), (1800, 900))  # drawn at half its original size


def pixels_in(colour, result, question="Why?"):
    """Where the picture has this colour, counted from the photo's corner."""
    picture = np.asarray(draw_result(PHOTO, question, result))
    return (picture[TAG_HEIGHT:] == ImageColor.getrgb(colour)).all(-1)


def result_with(box, **changes):
    evidence = [{"phrase": "dog", "span": [2, 5], "box": box}]
    return {"answer": "yes", "score": 0.5, "rationale": "a dog in a hat", "evidence": evidence} | changes


def test_a_phrase_is_written_in_its_boxs_colour():
    result = result_with([900, 300, 1500, 600], rationale="a dog " + "x" * 300)
    is_coloured = pixels_in(PALETTE[0], result, "Why? " * 50)
    assert is_coloured[300, 450:750].all() and not is_coloured[:450, :449].any()
    assert is_coloured[450:].any()


@pytest.mark.parametrize("box", [[0, 0, 1800, 900], [0, 0, 60, 40], [1700, 860, 1800, 900]])
def test_a_label_does_not_cover_what_it_marks(box):
    x0, y0, x1, y1 = (value // 2 for value in box)
    assert not pixels_in(PALETTE[0], result_with(box))[y0 + 3 : y1 - 3, x0 + 3 : x1 - 3].any()


def test_a_label_avoids_other_labels_and_small_things():
    box, size = (100, 100, 200, 200), (900, 900)
    assert place_tag(50, [box], [], [], size) == (100, 75, 150, 100)
    assert place_tag(50, [box], [], [(100, 75, 150, 100)], size) == (150, 75, 200, 100)
    assert place_tag(50, [box], [(110, 80, 190, 95)], [], size) == (100, 200, 150, 225)
    assert place_tag(50, [(0, 0, 900, 900)], [], [], size) is None


def test_an_unsupported_phrase_is_drawn_as_such():
    result = result_with([0, 0, 90, 90])
    assert not pixels_in(DOUBT, result).any()
    assert pixels_in(DOUBT, result | {"unsupported": [{"phrase": "hat", "span": [11, 14]}]})[450:].any()


def test_it_draws_without_matplotlibs_font(monkeypatch):
    monkeypatch.setattr(drawing_evqa, "find_spec", lambda name: None)
    monkeypatch.setattr(drawing_evqa, "_font", drawing_evqa._font.__wrapped__)
    assert pixels_in(PALETTE[0], result_with([900, 300, 1500, 600]))[450:].any()


def test_phrases_are_whole_words():
    assert find_phrase("Many a Man, and the man's hat", "man") == [(7, 10), (20, 23)]
    pieces = split_at_phrases("many a man in a hat", [{"phrase": "man", "span": [0, 3]}], [{"phrase": "hat"}])
    assert pieces == [Piece("many a "), Piece("man", "man"), Piece(" in a "), Piece("hat", is_unsupported=True)]


def test_the_pipeline_draws_any_kind_of_image(explain):
    result = result_with([30, 30, 90, 60])
    expected = draw_result(Photo(PHOTO.image, PHOTO.image.size), "Why?", result)
    assert explain.draw(np.asarray(PHOTO.image), result, question="Why?").tobytes() == expected.tobytes()
