"""What a run's records mean for the model's replies: how long they may be, and how its answers are spelt."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modeling_evqa import EvqaConfig, EvqaProcessor
from modeling_evqa.manifest import Manifest
from processing.images_evqa import public_url
from processing.records import Record, most_frequent
from processing.spelling_evqa import special_spellings
from processing.tokens_evqa import reply_tokens

from .data import main_answer


def make_room_for_replies(
    manifest: Manifest, config: EvqaConfig, processor: EvqaProcessor, records: Sequence[Record]
) -> None:
    """A model must be able to say what it was taught, in full and in the same letter case."""
    answers = {most_frequent(record.answers) or "" for record in records if record.image} - {""}
    retaught = {answer.lower() for answer in answers}
    kept = {lower: spelling for lower, spelling in processor.answer_spellings.items() if lower not in retaught}
    manifest.processor["answer_spellings"] = kept | special_spellings(answers)
    if any(answer.startswith("none") for answer in retaught):  # then it is an answer, and no refusal to doubt
        manifest.config["refusal_token_id"] = None

    longest = max(_rationale_lengths(records, processor, config.rationale_token_limit), default=0)
    taught = min(longest, processor.max_rationale_tokens)
    manifest.config["rationale_token_limit"] = max(config.rationale_token_limit, taught)
    if not processor.answer_labels:
        longest = max((len(processor.answer_ids(answer)) for answer in answers), default=0)
        manifest.config["answer_token_limit"] = max(config.answer_token_limit, longest + 1)


def _rationale_lengths(records: Sequence[Record], processor: EvqaProcessor, past: int) -> list[int]:
    """In tokens, of those that may have more than `past`. A token is at least a byte."""
    texts = (" ".join(text.split()) for record in records for text in record.rationales if len(text.encode()) >= past)
    before = processor.prompt_end + processor.rationale_cue
    return [len(reply_tokens(processor.tokenizer, before, text)[0]) for text in texts]


def describe_data(records: Sequence[Record], validation: Sequence[Record], processor: EvqaProcessor) -> dict[str, Any]:
    limit = processor.max_rationale_tokens
    facts = {
        "files": sorted({Path(public_url(record.source)).name for record in records}),
        "training records": len(records),
        "without a photo": sum(record.image is None for record in records),
        "with evidence": sum(record.evidence is not None for record in records),
        "validation records": len(validation),
        "truncated rationales": sum(length > limit for length in _rationale_lengths(records, processor, limit)),
    }
    if processor.answer_labels:
        known = {None, *processor.answer_labels}
        facts["answers outside the classifier"] = sum(main_answer(r) not in known for r in records if r.image)
    return facts
