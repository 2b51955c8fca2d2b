"""Wordings of the questions that are built from boxes. The slots are those of `scripts.grounder.templates`."""

import random

from scripts.grounder.templates import lines

PRESENCE = lines("""
    Is there {a}? | Is there {a} in the photo? | Is there {a} in this picture? | Do you see {a}? | Can you see {a} here?
    Does the image contain {a}? | Is {a} visible? | Does this photo show {a}? | Are there any {many}? | any {many} here?
    Is {a} present in the scene? | Can {a} be seen? | is there {a} anywhere | Are {many} in the image?
    Tell me whether there is {a}. | Has the picture got {a} in it? | Would you say there is {a} here?
    Any sign of {a}? | Did the camera catch {a}? | Confirm that {a} is in view. | Check for {a}. | Got {a}?
    Is {a} part of the scene? | Does anything here look like {a}? | Do we get a view of {a}? | Is {a} around?
    Say yes if there is {a}. | I wonder whether {a} is shown. | Was {a} photographed? | Is {a} among the objects?
""")
COUNT = lines("""
    How many {many} are there? | How many {many} can you see? | How many {many} are in the picture? | Count the {many}.
    What is the number of {many}? | how many {many} | How many {many} does the photo show? | Number of {many}?
    How many {many} are visible in this image? | Tell me how many {many} there are. | How many {many} are shown?
    State the number of {many}. | What is the count of {many}? | Do a tally of the {many}. | Add up the {many}.
    I want a figure for the {many}. | How many {many} do we have? | What amount of {many} is shown? | {many} count?
    Report how many {many} you find. | The number of {many} is what? | Put a number on the {many}. | Sum up the {many}.
    There are how many {many}? | What's the overall number of {many}? | Can you count the {many} for me?
    How many {many} did the camera catch? | How many individual {many} can be made out? | Enumerate the {many}.
    What is the headcount of {many}? | How many {many} altogether? | Write the sum of all the {many} as a digit.
""")
SIDE = lines("""
    Is {the} on the left or the right? | Is {the} on the right or the left of the image? | Which side is {the} on?
    On which side of the photo is {the}? | Is {the} to the left or to the right? | Left or right: where is {the}?
    In which half of the picture is {the}, left or right? | Is {the} on the left or right side of the photo?
    What side of the frame is {the} on? | Is {the} more to the right or to the left?
    Which half holds {the}? | Is {the} nearer the left edge or the right edge? | {the}: left or right?
    From the viewer's point of view, is {the} on the right or the left? | Which way is {the} from the middle?
    To point at {the}, do we point right or left? | Right half or left half, for {the}? | State the side of {the}.
    Has the photographer put {the} on the left or the right? | Do I turn right or left for {the}?
    Is the position of {the} left or right? | Does {the} lie left or right of the midline? | {the} is on which side?
    Would you place {the} on the left or on the right? | Should we search the left or the right part for {the}?
    Is {the} in the left-hand or the right-hand part? | Where does {the} stand, to the right or to the left?
""")
IS_ON_SIDE = lines("Is {the} on the SIDE? | Is {the} on the SIDE side of the photo? | Is {the} to the SIDE?")
PREMISE = lines("""
    What color is {the}? | What colour is {the}? | Where is {the}? | What is next to {the}? | What is on {the}?
    What is behind {the}? | What is {the} made of? | What is near {the}? | What is in front of {the}?
    What is under {the}?
    What kind of {one} is this? | What shape is {the}? | Is {the} large or small? | Is {the} clean? | Is {the} damaged?
    What color are the {many}? | Where are the {many}? | What condition is {the} in? | Tell me the color of {the}.
    Is {the} old or new? | What can be seen beside {the}? | where is {the} located | What is above {the}?
    What shade is {the}? | Give the main colour of {the}. | {the} is what colour? | What surrounds {the}?
    Where has {the} been put? | Where can I find {the}? | State the location of {the}. | What is {the} resting on?
    What object is nearest to {the}? | List one item beside {the}. | What lies alongside {the}? | How big is {the}?
    What material is {the}? | What is the state of {the}? | Does {the} look worn? | Is {the} dark or light?
    Mention a thing by {the}. | What is the pattern on {the}? | In what place is {the}? | What tone does {the} have?
""")
DESCRIBE = lines("""
    Describe the scene. | Describe the photo. | What is happening? | What is going on here? | What does the photo show?
    Describe what you see. | Summarize this image. | Describe the situation. | What is happening in this picture?
""")
DESCRIBE_THING = lines("Describe {the}. | Tell me about {the}. | Describe the {many}.")
NUMBERS = lines("no | one | two | three | four | five | six | seven | eight")
# None of these can be boxed, and none is a false premise.
ASPECTS = lines("""
    risks | dangers | setting | activity | conditions | surroundings | layout | main features | mood | contents
    safety issues | problems | details | action | environment | key points | obstacles | highlights | context
""")
DESCRIBE_ASPECT = lines("Describe the {}. | Describe any {}. | Tell me about the {}. | Summarize the {} here.")
OPENINGS = lines("""
    Quick question: | For my report: | Look at the snapshot. | One more thing: | Study the view. | Be precise.
    For the inspection: | Help me out. | Judging by this frame: | Second item on the checklist:
""")
ENDINGS = lines("Thanks. | Keep it short. | Use the whole frame. | One word, please. | It is for a survey.")


def in_passing(question: str, generator: random.Random) -> str:
    """Sometimes with a remark before or after it."""
    draw = generator.random()
    if draw < 0.12:
        return f"{generator.choice(OPENINGS)} {question}"
    return f"{question} {generator.choice(ENDINGS)}" if draw < 0.18 and question[-1] in ".?" else question
