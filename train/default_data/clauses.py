"""Captions rewritten as reasons: clauses that follow "because", and that state the answer."""

import re
from collections.abc import Sequence

from processing.lexicon_evqa import ADJECTIVES, COPULAS, DETERMINERS, ING_NOUNS, PREPOSITIONS, VERBS
from processing.phrases_evqa import propose_phrases

from .consensus import content_words, tidy

MAX_WORDS = 14
NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
COLOURS = "red|blue|green|yellow|white|black|brown|gr[ae]y|pink|purple|orange|tan|silver|gold|beige"
FRAMING = re.compile(r"^(this is |there (is|are) )?((an? )?[\w -]*?(close[ -]?up|picture|photo|image|view|shot) of )?")
ASKS_COLOUR = re.compile(r"what colou?rs? (is|are) (?:the|this|that|these) ([\w' ]+)\?")
ASKS_COUNT = re.compile(r"how many (\w+(?: \w+s)?) (?:are|is|can|do)\b")
# VQA-X explains these by a thing's features, which a caption does not give.
ASKS_KIND = re.compile(r"\b(kind|type|sport|game|room|animals?|food)\b")


def as_clause(caption: str) -> str:
    """ "A man riding a horse." becomes "the man is riding a horse", and "A red bus." "there is a red bus"."""
    text = FRAMING.sub("", tidy(caption))
    words, phrases = text.split(), propose_phrases(text)
    if not phrases:
        return text
    is_plural = phrases[0].is_plural or text[phrases[0].end :].startswith(" and a")
    copula, subject_length = "are" if is_plural else "is", len(text[: phrases[0].end].split())
    for place in range(subject_length, len(words)):
        word, follows_noun = words[place], words[place - 1] not in DETERMINERS | PREPOSITIONS | ADJECTIVES
        if word in ("that", "who", "which", "while", "with"):  # a verb after these is not the subject's
            break
        if word in COPULAS | {"has", "have"} or (follows_noun and word.removesuffix("s") in VERBS):
            return re.sub(r"^an? ", "the ", text)
        if follows_noun and word.endswith("ing") and word not in ING_NOUNS:
            return re.sub(r"^an? ", "the ", " ".join([*words[:place], copula, *words[place:]]))
    return f"there {copula} {text}"


def reason_from_captions(question: str, answer: str, captions: Sequence[str]) -> str | None:
    """The clause that bears out the answer and shares most with the question, if there is one."""
    question, captions = question.lower(), [tidy(caption) for caption in captions]
    stated, plain = answer, None
    if answer.isdigit() and int(answer) < len(NUMBERS) and (asked := ASKS_COUNT.match(question)):
        stated = NUMBERS[int(answer)]
        if stated != "one":
            plain = f"there are {stated} {asked[1]}"
        if stated not in ("no", "one"):
            vague = rf"\b(?:a (?:couple|group|pair|herd|bunch) of|some|several) (?={asked[1]}\b)"
            captions = [re.sub(vague, f"{stated} ", caption) for caption in captions]
        pattern = rf"\b{stated} (\w+ )?{asked[1].removesuffix('s')}"
        captions = [caption for caption in captions if re.search(pattern, caption)]
    elif re.match(COLOURS, answer) and (asked := ASKS_COLOUR.fullmatch(question)):
        plain, thing = f"the {asked[2]} {asked[1]} {answer}", asked[2].split()[-1]
        captions = [re.sub(rf"\ban? (?={thing}\b)", f"a {answer} ", caption) for caption in captions]
        captions = [text.replace("a orange", "an orange") for text in captions if thing in text]
    elif ASKS_KIND.search(question):
        return None
    clauses = [as_clause(caption) for caption in captions if re.search(rf"\b{re.escape(stated)}", caption)]
    clauses = [clause for clause in clauses if len(clause.split()) <= MAX_WORDS]
    asked_about = content_words(question)
    return max(clauses, key=lambda clause: (len(content_words(clause) & asked_about), -len(clause)), default=plain)
