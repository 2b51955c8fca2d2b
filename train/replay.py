"""Keep what the starting model knew: its own replies to general questions about the photos train beside the records."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from modeling_evqa.check_evqa import check_question
from modeling_evqa.looking_evqa import question_key
from processing.records import Record
from processing.tagger_evqa import shipped_tagger

from .data import Example

MOST_PHOTOS, MOST_REPLIES, MOST_A_PHOTO = 48, 160, 8
SCENE_QUESTIONS = (
    "What is happening?",
    "What is in the photo?",
    "Where was this taken?",
    "What is the main object?",
    "Is this indoors?",
    "Is it daytime?",
    "Could this be a city?",
)
# These have no plain answer in most photos, and it is there that a model first falls back on what it was just taught.
OPEN_QUESTIONS = (
    "What will happen next?",
    "Why was this photo taken?",
    "What is the weather like?",
    "What is in the background?",
    "Which way is the light coming from?",
    "What kind of place is this?",
    "Should one be careful here?",
    "What is the ground made of?",
    "What time of year is it?",
    "Who would like this?",
    "Might it be noisy here?",
    "What is being used?",
)
THING_QUESTIONS = (
    "Is there a {}?",
    "Can the {} be seen clearly?",
    "What color is the {}?",
    "Where is the {}?",
    "What is next to the {}?",
    "What is the {} for?",
    "Is the {} on the left or the right?",
)
PRESENCE_QUESTIONS = ("Is there a {} here?", "Can you see a {} in this photo?")
COUNT_QUESTIONS = ("How many {} are there?", "How many {} can be seen?")
COMMON_THINGS = ("person", "dog", "car", "chair", "table", "tree", "window", "bottle", "sign", "bag", "cup", "cat")

Reply = Callable[[Sequence[Record]], list[Record]]  # the same records, with the starting model's answers and rationales


def general_replies(records: Sequence[Record], reply: Reply, seed: int) -> list[Record]:
    """First about each scene, and then about things that the reply named and things that it did not."""
    generator = random.Random(seed)
    photos = list(dict.fromkeys(record.image for record in records if record.image))
    photos = generator.sample(photos, min(len(photos), MOST_PHOTOS))
    scenes = reply([Record("replay", generator.choice(SCENE_QUESTIONS), photo) for photo in photos])
    asked, each = [], min(MOST_A_PHOTO, MOST_REPLIES // len(photos))
    for scene in scenes:
        sentence = next(iter(scene.rationales), "")
        questions = generator.sample(_further_questions(sentence, generator), each - 1)
        asked += [Record("replay", question, scene.image) for question in questions]
    # The check's question too, of a rationale and of another photo's.
    sentences = [text for scene in scenes for text in scene.rationales]
    checks = [
        Record(
            "replay", check_question(generator.choice([*scene.rationales, generator.choice(sentences)])), scene.image
        )
        for scene in scenes[::2]
        if sentences
    ]
    taught = {question_key(record.question) for record in records}
    replies = scenes + reply(asked) + [replace(record, rationales=[]) for record in reply(checks)]
    return [record for record in replies if record.answers and question_key(record.question) not in taught]


def _further_questions(sentence: str, generator: random.Random) -> list[str]:
    """As many as `MOST_A_PHOTO`, about a photo of which the model said `sentence`."""
    phrases = [one for one in shipped_tagger().propose([sentence])[0] if len(one.text) > 3]
    named = [one.text for one in phrases if not one.is_plural]
    counted = ["people", *(one.text if one.is_plural else f"{one.text}s" for one in phrases)]
    questions = generator.sample(OPEN_QUESTIONS, 2)
    questions.append(generator.choice(COUNT_QUESTIONS).format(generator.choice(counted)))
    # Most of these get "no", without which the model drifts towards "yes".
    questions += [wording.format(generator.choice(COMMON_THINGS)) for wording in PRESENCE_QUESTIONS]
    for wording in generator.sample(THING_QUESTIONS, MOST_A_PHOTO - len(questions)):
        questions.append(
            wording.format(generator.choice(named if named and generator.random() < 0.55 else COMMON_THINGS))
        )
    return questions


def with_replay(
    batches: Iterator[list[Example]], replies: Sequence[Record], ratio: float, seed: int
) -> Iterator[list[Example]]:
    """Each batch with `ratio` replies for each record, about its own photos where it can, which are then read once."""
    by_photo = defaultdict(list)
    for record in replies:
        by_photo[record.image].append(record)
    generator = random.Random(seed)
    for batch in batches:
        count = max(1, round(ratio * len(batch))) if replies else 0
        pool = [record for photo in dict.fromkeys(one.record.image for one in batch) for record in by_photo[photo]]
        pool = pool if len(pool) >= count else list(replies)
        drawn = generator.sample(pool, min(count, len(pool)))
        yield batch + [Example(record, next(iter(record.rationales), None)) for record in drawn]
