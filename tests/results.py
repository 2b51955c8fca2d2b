import pytest


def assert_same(results, expected):
    """The same text and phrases, and the same numbers up to rounding."""
    for result, other in zip(results, expected, strict=True):
        assert (result["answer"], result["rationale"]) == (other["answer"], other["rationale"])
        assert result["score"] == pytest.approx(other["score"], abs=2e-4)
        for item, other_item in zip(result["evidence"], other["evidence"], strict=True):
            assert item["phrase"] == other_item["phrase"]
            assert item["box"] == pytest.approx(other_item["box"], abs=0.11)
