import pytest

from evqa_cli.reliance import verdict

SMALL, LARGE, HALF = [[10, 10, 30, 30]], [[10, 10, 90, 90]], [[0, 0, 50, 100]]


@pytest.mark.parametrize(
    ("drop", "control_drop", "boxes", "words"),
    [
        (0.3, 0.02, SMALL, "rested on it"),
        (0.3, 0.02, LARGE, "rested on it"),
        (0.48, 0.53, SMALL, "did not rest"),
        (0.48, 0.53, HALF, "did not rest"),  # the other half is a fair control
        (0.48, 0.53, LARGE, "too large to tell"),
        (0.01, -0.2, LARGE, "did not rest"),
    ],
)
def test_the_verdict(drop, control_drop, boxes, words):
    assert words in verdict({"drop": drop, "control_drop": control_drop}, boxes, (100, 100))
