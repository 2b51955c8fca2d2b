"""Sentences built around given things, so that their phrases are known.

A slot is {a} ("a dog"), {the} ("the dog"), {one} ("dog") or {many} ("dogs"). {no} and {no_many} are negated.
"""

import random
import re
from collections.abc import Sequence

from processing.tagger_evqa import Phrase

from .words import PLURALS, plural, with_article

SLOT = re.compile(r"\{(\w+)\}")


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.replace("\n", "|").split("|") if line.strip()]


ONE = lines("""
    {a} | {the} | {one} | there is {a} | there is {a} in the photo | {a} is visible | {a} can be seen in the background
    I can see {a} | the picture shows {a} | it has {a} | Is there {a}? | Is there {a} in this picture? | Do you see {a}?
    Can you spot {a} anywhere? | Does the image contain {a}? | Is {a} visible? | What color is {the}? | Where is {the}?
    What is {the} made of? | What is behind {the}? | What is near {the}? | What is on {the}? | Is {the} clean?
    Is {the} damaged? | Is {the} on? | Is {the} open or closed? | What is {the} doing? | How big is {the}?
    Describe {the}.
    What kind of {one} is this? | Why is {the} there? | {the} is old and dirty | {the} looks new | {the} is red
    Is {the} on the left or on the right? | Which side of the image is {the} on, right or left? | Is {the} moving?
    Is {the} to the left or the right? | Is {the} white? | What does {the} say? | Who owns {the}? | {the} is in use
""")
MANY = lines("""
    {many} | there are {many} | there are some {many} in the photo | several {many} are visible | the {many} are close
    How many {many} are there? | How many {many} can you see? | How many {many} are in the picture? | Count the {many}.
    What is the number of {many}? | Are there any {many}? | What color are the {many}? | Where are the {many}?
    Do you see {many} here? | all of the {many} | the picture shows {many} | Are the {many} clean? | a group of {many}
""")
TWO = lines("""
    {a} and {a} | there is {a} next to {a} | {the} is near {the} | Is {the} bigger than {the}? | {a} stands beside {the}
    Is there {a} by {the}? | {a} with {a} | {the} faces {the} | {a} rests on {the} | {many} and {many}
    Is that {a} or {a}?
""")
NEGATED = lines("""
    there is no {no} | there is no {no} in the photo | there are no {no_many} | no {no} is visible | I do not see a {no}
    no {no_many} can be seen | {the} has no {no} | {a} without a {no} | {many} without {no_many} | there isn't any {no}
    there are no {no_many} on {the} | there is {a}, but no {no} | there is no {no}, only {a} | it is {a}, not a {no}
    there are no {no_many} or {no_many} | there are no {no_many}, {no_many} or {no_many}, only {a} | it has no {no}
    {the} does not have a {no} | {the} isn't holding a {no} | {the} is not wearing a {no} | neither a {no} nor a {no}
    the photo does not show any {no_many} | no {no} is near {the} | {the} lacks a {no} | nobody is wearing a {no}
    {a} with no {no} and {a} | there is no {no} and there is {a} | the {no} is missing | {many} aren't wearing {no_many}
    Why is there no {no}? | Is {the} without a {no}? | this is not a {no} because it has {a} | {the} is missing a {no}
""")
NOTHING = lines("""
    it is raining | it is sunny | yes | no | none | it is | this is very nice | it is dark outside | Is it winter? | ok
    What is happening? | What is this? | Is it daytime? | there is nothing in the photo | the photo is blank | hello
    thank you | I don't know | maybe not | it is cold and windy | What is in the photo? | they are all the same | why
""")
# SIDE is "left" or "right".
SIDED = lines("""
    {the} on the SIDE | {the} to the SIDE | {the} at the SIDE | {the} on the SIDE side | {the} on the SIDE-hand side
    {the} on the far SIDE | {the} furthest to the SIDE | {the} that is on the SIDE | {the} further SIDE
    {a} on the SIDE
    {the} on the SIDE of the photo | {the} in the SIDE half of the picture | {the} towards the SIDE | {the} on our SIDE
    the SIDE_FIRST | the SIDEmost_FIRST | the SIDE-hand_FIRST | the SIDE-most_FIRST | the far SIDE_FIRST | SIDE_FIRST
    {the} nearest the SIDE edge | {the} standing on the SIDE | {the} which is more to the SIDE | {the} seen at SIDE
""")
SIDE_FRAMES = lines("""
    _ | _ | _ | What color is _? | What is _ doing? | _ is larger | Is _ clean? | look at _ | _ is closer
    Describe _. | _ is dark | What is behind _? | it is _
""")


def fill(template: str, things: Sequence[str]) -> tuple[str, list[Phrase]]:
    """The sentence, and the phrases of those slots that are not negated."""
    sentence, phrases = "", []
    pieces = SLOT.split(template)
    for before, slot, thing in zip(pieces[::2], pieces[1::2], things, strict=False):
        text = plural(thing) if slot.endswith("many") else thing
        sentence += before + {"a": with_article(thing), "the": f"the {thing}"}.get(slot, text)
        if not slot.startswith("no"):
            is_plural = slot == "many" or with_article(thing) == thing or thing.split()[-1] in PLURALS
            phrases.append(Phrase(text, len(sentence) - len(text), len(sentence), is_plural))
    return sentence + pieces[-1], phrases


def sided(thing: str, side: str, generator: random.Random) -> tuple[str, list[Phrase]]:
    """A sentence about the one of several like things that is on that side."""
    wording = generator.choice(SIDED).replace("SIDE", side)
    if wording.endswith("_FIRST"):  # the side word is part of the phrase
        lead, _, modifier = wording.removesuffix("_FIRST").rpartition(" ")
        wording, thing = f"{lead} {{one}}".strip(), f"{modifier} {thing}"
    return fill(generator.choice(SIDE_FRAMES).replace("_", wording), [thing])


def both_sided(thing: str, side: str, other_side: str, generator: random.Random) -> tuple[str, list[Phrase]]:
    first, second = (generator.choice([text for text in SIDED if "{" in text]) for _ in range(2))
    link = generator.choice([" and ", " is bigger than ", " is next to ", " looks like "])
    return fill(first.replace("SIDE", side) + link + second.replace("SIDE", other_side), [thing, thing])
