"""A refusal makes a claim too: that something is missing. It stands only if the check does not find that thing."""

from collections.abc import Sequence
from typing import Any

from .outputs_evqa import EvqaGeneration

PRESENCE_CLAIM = "there is a {}"


def refuted_refusals(
    pipe: Any, photos: Sequence[Any], questions: Sequence[str], generated: EvqaGeneration
) -> list[int]:
    """The rows where the model chose to refuse for the lack of things that are more likely there than not."""
    refuted = []
    for row, answer_ids in enumerate(generated.answer_ids):
        if generated.choices[row] is not None or answer_ids[0] != pipe.model.config.refusal_token_id:
            continue
        rationale = pipe.processor.decode_rationale(generated.rationale_ids[row])
        claims = [PRESENCE_CLAIM.format(thing) for thing in pipe.processor.denied_things(questions[row], rationale)]
        if claims and all(check.support > 0.5 for check in pipe.checks([photos[row]] * len(claims), claims)):
            refuted.append(row)
    return refuted
