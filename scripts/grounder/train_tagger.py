"""python -m scripts.grounder.train_tagger DATA PARSED.jsonl OUT: train the phrase tagger."""

import json
import random
import sys
from collections import Counter
from pathlib import Path

import torch
from tokenizers import Encoding
from torch import nn
from tqdm.auto import tqdm
from transformers import AutoModel, AutoTokenizer

from processing.tagger_evqa import FIRST, INSIDE, OUTSIDE, Phrase, PhraseTagger
from scripts.sample_data import SampleData

from . import templates
from .teacher import teach, with_boxed
from .words import ABSTRACT, COLOURS, is_in

WORD_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
WORD_WIDTH, WIDTH = 128, 96
EPOCHS, BATCH_SIZE, LEARNING_RATE = 3, 64, 4e-3
BUILT_SENTENCES, VALIDATION_SENTENCES = 14_000, 1_500
IGNORED = -100

Labelled = tuple[str, list[Phrase]]


def new_tagger() -> PhraseTagger:
    """Its frozen word vectors are MiniLM's, cut down to their principal components."""
    tokenizer = AutoTokenizer.from_pretrained(WORD_VECTORS).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    vectors = nn.functional.normalize(AutoModel.from_pretrained(WORD_VECTORS).get_input_embeddings().weight.detach())
    components = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False).U[:, :WORD_WIDTH]
    tagger = PhraseTagger(tokenizer, WORD_WIDTH, WIDTH)
    tagger.words.weight.copy_((components / components.std()).half())
    return tagger


def boxed_names(data: SampleData) -> Counter[str]:
    names = Counter(item["name"].lower() for row in data.genome.values() for item in row["objects"])
    names.update({category: 20 for boxes in data.coco_boxes().values() for category in boxes})
    for row in data.lines("flickr/train.jsonl"):
        for phrase in {item["phrase"].lower() for item in row["evidence"]}:
            names.update([phrase.split()[-1]])
    return names


def built_sentences(names: Counter[str], generator: random.Random) -> list[Labelled]:
    """Negations, bare phrases and side words are rare in people's sentences."""
    things = [name for name in names if name.replace(" ", "").isalpha() and name not in COLOURS]
    things = [name for name in things if not is_in(name, ABSTRACT) and (names[name] > 2 or name.count(" ") == 1)]
    things = [name for name in things if not name.endswith(("ing", "ed")) or names[name] > 15]
    drawn = iter(generator.choices(things, [names[name] ** 0.4 for name in things], k=4 * BUILT_SENTENCES))
    kinds = [templates.ONE, templates.MANY, templates.TWO, templates.NEGATED, templates.NOTHING, None]
    built = []
    for kind in generator.choices(kinds, [5, 2, 2, 5, 0.4, 2], k=BUILT_SENTENCES):
        some = [next(drawn) for _ in range(4)]
        if kind is None:
            built.append(templates.sided(some[0], generator.choice(["left", "right"]), generator))
        else:
            built.append(templates.fill(generator.choice(kind), some))
    return built


def tags(encoding: Encoding, phrases: list[Phrase]) -> torch.Tensor:
    """(tokens, 2): the place and the number of each word's first piece."""
    rows, last_word = [], None
    for word, (start, _) in zip(encoding.word_ids, encoding.offsets, strict=True):
        owner = next((phrase for phrase in phrases if phrase.start <= start < phrase.end), None)
        if word is None or word == last_word:
            rows.append((IGNORED, IGNORED))
        elif owner is None:
            rows.append((OUTSIDE, IGNORED))
        else:
            rows.append((FIRST if start == owner.start else INSIDE, int(owner.is_plural)))
        last_word = word
    return torch.tensor(rows)


def fit(tagger: PhraseTagger, labelled: list[Labelled], generator: random.Random) -> None:
    labelled = sorted(labelled, key=lambda item: len(item[0]) + generator.random() * 10)
    batches = [labelled[first : first + BATCH_SIZE] for first in range(0, len(labelled), BATCH_SIZE)]
    optimizer = torch.optim.AdamW([weight for weight in tagger.parameters() if weight.requires_grad])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, EPOCHS * len(batches), pct_start=0.1)
    for batch in tqdm([batch for _ in range(EPOCHS) for batch in generator.sample(batches, len(batches))]):
        # People leave out the last mark as often as not.
        encodings = tagger.split([text.rstrip(".?") if generator.random() < 0.3 else text for text, _ in batch])
        rows = [tags(encoding, phrases) for encoding, (_, phrases) in zip(encodings, batch, strict=True)]
        places, numbers = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=IGNORED).unbind(-1)
        place_logits, plural_logits = tagger.train()(*tagger.word_vectors(encodings))
        loss = nn.functional.cross_entropy(place_logits.transpose(1, 2), places)
        known = numbers != IGNORED
        if known.any():
            loss += nn.functional.binary_cross_entropy_with_logits(plural_logits[known], numbers[known].float()) / 2
        loss.backward()
        nn.utils.clip_grad_norm_(tagger.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


def main(root: Path, parsed_file: Path, out: Path) -> None:
    torch.manual_seed(0)
    generator, names = random.Random(0), boxed_names(SampleData(root))
    things = {name for name, count in names.items() if count > 15 or (" " in name and count > 1)}
    parsed = [json.loads(line) for line in parsed_file.read_text(encoding="utf-8").splitlines()]
    labelled = [(row["text"], teach(row, things)) for row in generator.sample(parsed, len(parsed))]
    boxed = {
        row["rationale"]: [item["span"] for item in row["evidence"]]
        for row in SampleData(root).lines("flickr/train.jsonl")
    }
    labelled = [(text, with_boxed(text, phrases, boxed.get(text, []))) for text, phrases in labelled]
    validation, training = labelled[:VALIDATION_SENTENCES], labelled[VALIDATION_SENTENCES:]
    tagger = new_tagger()
    fit(tagger, training + built_sentences(names, generator), generator)
    tagger.eval().save_pretrained(out)
    proposed = tagger.propose([text for text, _ in validation])
    shared = sum(len(set(ours) & set(taught)) for ours, (_, taught) in zip(proposed, validation, strict=True))
    total = sum(map(len, proposed)) + sum(len(taught) for _, taught in validation)
    print(f"F1 of exact phrases against the teacher, on held-out sentences: {200 * shared / total:.1f}")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
