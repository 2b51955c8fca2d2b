"""What the decoder reads and is taught, as tensors. `processor` is the `EvqaProcessor` whose templates apply."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from .limits_evqa import check_text
from .tokens_evqa import IGNORED_LABEL, pad_ids, pad_left, template_ids, text_ids, tokens_in_spans

Size = tuple[int, int]


def encode_prefixes(
    processor: Any, questions: Sequence[str], photo_index: Sequence[int], sizes: Sequence[Size]
) -> dict[str, torch.Tensor]:
    batch = {"photo_index": torch.tensor(photo_index)}
    start = template_ids(processor.tokenizer, processor.prompt_start)
    if question_tokenizer := processor.parts.get("question_tokenizer"):
        encoded = question_tokenizer(
            questions, padding=True, padding_side="right", truncation=True, split_special_tokens=True
        )
        batch["question_ids"] = torch.tensor(encoded["input_ids"])
        batch["question_mask"] = torch.tensor(encoded["attention_mask"])
        prefix_index = list(range(len(questions)))
        prefixes = [start + [-1] * (processor.prefix_length if photo >= 0 else 0) for photo in photo_index]
    else:
        prefix_index = [photo if photo >= 0 else len(sizes) for photo in photo_index]
        prefixes = [start + _tile_ids(processor, size) for size in sizes] + [start] * (-1 in photo_index)
    batch |= pad_ids("prefix", prefixes)
    batch["prefix_slots"] = batch["prefix_ids"] == -1  # where the fusion's embeddings go
    batch["prefix_ids"].clamp_(min=0)
    return batch | {"prefix_index": torch.tensor(prefix_index)}


def _tile_ids(processor: Any, size: Size) -> list[int]:
    """SmolVLM's layout: the tiles row by row, if there are several, then the whole photo."""
    across, down = processor.tile_grid(size)
    fence, slots = "<fake_token_around_image>", "<image>" * processor.prefix_length
    rows = ["".join(f"{fence}<row_{y + 1}_col_{x + 1}>{slots}" for x in range(across)) for y in range(down)]
    tiles = "\n".join(rows) + "\n\n" if across * down > 1 else ""
    slot = processor.tokenizer.convert_tokens_to_ids("<image>")
    ids = template_ids(processor.tokenizer, f"{tiles}{fence}<global-img>{slots}{fence}")
    return [-1 if token == slot else token for token in ids]


def answer_ids(processor: Any, answer: str) -> list[int]:
    answer = check_text(answer, "answer")
    if not processor.answer_labels:
        # As the decoder writes its own answers ("Yes."), so that training has no format to teach.
        return text_ids(processor.tokenizer, f" {answer[0].upper()}{answer[1:].removesuffix('.')}.")
    if answer.lower() not in processor.answer_labels:
        raise ValueError(f"{answer!r} is not one of the {len(processor.answer_labels)} answers of this classifier")
    return [processor.answer_labels.index(answer.lower())]


def encode_targets(
    processor: Any,
    prompts: Sequence[list[int]],
    votes: Sequence[list[str]],
    rationales: Sequence[str | None],
    photo_index: Sequence[int],
) -> dict[str, torch.Tensor]:
    end, cue = [processor.end_token_id], template_ids(processor.tokenizer, processor.rationale_cue)
    ids, labels, in_prompt, in_rationale, clues = [], [], [], [], []
    for prompt, answers, rationale, photo in zip(prompts, votes, rationales, photo_index, strict=True):
        row, targets, clue = list(prompt), [IGNORED_LABEL] * len(prompt), []
        answer = Counter(answers).most_common(1)[0][0] if answers else None
        if answer is not None and not processor.answer_labels:
            reply = answer_ids(processor, answer) + end
            row += reply
            # Without its photo an answer is only context: a loss on it would teach guessing.
            targets += reply if photo >= 0 else [IGNORED_LABEL] * len(reply)
        if rationale:
            rationale = check_text(rationale, "rationale")
            found = re.finditer(rf"\b{re.escape(answer)}\w*", rationale, re.IGNORECASE) if answer else ()
            reply, gives_answer = tokens_in_spans(processor.tokenizer, rationale, [match.span() for match in found])
            reply = reply[: processor.max_rationale_tokens]
            clue = [not any(span[place] for span in gives_answer) for place in range(len(reply))] + [False]
            row += cue + reply + end
            targets += [IGNORED_LABEL] * len(cue) + reply + end
        ids.append(row)
        labels.append(targets)
        in_prompt.append([True] * len(prompt) + [False] * (len(row) - len(prompt)))
        in_rationale.append([False] * (len(row) - len(clue)) + [True] * len(clue))
        clues.append([False] * (len(row) - len(clue)) + clue)
    batch = pad_ids("input", ids, "attention_mask") | {
        "labels": pad_left(labels, IGNORED_LABEL),
        "prompt_mask": pad_left(in_prompt, False),
        "rationale_mask": pad_left(in_rationale, False),
    }
    if processor.answer_labels:
        batch["clue_mask"] = pad_left(clues, False)  # the rationale, less the words that give the answer away
        batch["answer_scores"] = torch.stack([_soft_scores(processor, answers) for answers in votes])
    return batch


def _soft_scores(processor: Any, answers: list[str]) -> torch.Tensor:
    """(labels,): VQA's min(1, votes / 3), or -1 throughout where the row has no answer."""
    counts = Counter(" ".join(answer.lower().split()) for answer in answers)
    if not counts:
        return torch.full((len(processor.answer_labels),), -1.0)
    return (torch.tensor([counts[label] for label in processor.answer_labels]) / min(3, len(answers))).clamp(max=1)
