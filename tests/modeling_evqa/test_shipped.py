"""The shipped model, on its real weights."""

from pathlib import Path

import pytest
import torch
from PIL import Image
from transformers.loss.loss_for_object_detection import box_iou

from modeling_evqa import load_pipeline
from modeling_evqa.loading import DEFAULT_MODEL

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"
CUP = [170, 18, 410, 305]  # in coffee.jpg


@pytest.fixture(scope="module")
def shipped():
    return load_pipeline(device="cpu")


def test_it_answers_explains_and_boxes(shipped):
    result = shipped(EXAMPLES / "coffee.jpg", "What drink is in the cup?")
    assert result["answer"] in ("coffee", "espresso")
    assert len(result["rationale"].split()) >= 4 and result["evidence"]
    assert all(result["rationale"][slice(*item["span"])] == item["phrase"] for item in result["evidence"])


@pytest.mark.parametrize(
    ("size", "corner"), [((1400, 500), (790, 60)), ((640, 1300), (20, 30)), ((900, 900), (40, 480))]
)
def test_a_pasted_object_is_boxed_where_it_is(shipped, size, corner):
    canvas = Image.new("RGB", size, "grey")
    canvas.paste(Image.open(EXAMPLES / "coffee.jpg"), corner)
    [found] = shipped.ground(canvas, "a cup")
    expected = torch.tensor([CUP]) + torch.tensor(corner * 2)
    assert box_iou(torch.tensor([found["box"]]), expected.float())[0] >= 0.5


def test_things_outside_coco_get_boxes_and_absent_things_none(shipped):
    found = shipped.ground(EXAMPLES / "astronaut.jpg", "a helmet, a flag, a zebra and a pizza")
    assert {item["phrase"] for item in found} == {"helmet", "flag"}
    assert shipped.ground(Image.new("RGB", (640, 480), "white"), "a man and a dog") == []


def test_the_weights_are_small():
    assert 0 < sum(file.stat().st_size for file in DEFAULT_MODEL.iterdir()) <= 25 * 10**6
