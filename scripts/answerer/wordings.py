"""Wordings of the questions that are built from boxes. The slots are those of `scripts.grounder.templates`."""

from scripts.grounder.templates import lines

PRESENCE = lines("""
    Is there {a}? | Is there {a} in the photo? | Is there {a} in this picture? | Do you see {a}? | Can you see {a} here?
    Does the image contain {a}? | Is {a} visible? | Does this photo show {a}? | Are there any {many}? | any {many} here?
    Is {a} present in the scene? | Can {a} be seen? | is there {a} anywhere | Are {many} in the image?
    Tell me whether there is {a}. | Has the picture got {a} in it? | Would you say there is {a} here?
""")
COUNT = lines("""
    How many {many} are there? | How many {many} can you see? | How many {many} are in the picture? | Count the {many}.
    What is the number of {many}? | how many {many} | How many {many} does the photo show? | Number of {many}?
    How many {many} are visible in this image? | Tell me how many {many} there are. | How many {many} are shown?
""")
SIDE = lines("""
    Is {the} on the left or the right? | Is {the} on the right or the left of the image? | Which side is {the} on?
    On which side of the photo is {the}? | Is {the} to the left or to the right? | Left or right: where is {the}?
    In which half of the picture is {the}, left or right? | Is {the} on the left or right side of the photo?
    What side of the frame is {the} on? | Is {the} more to the right or to the left?
""")
IS_ON_SIDE = lines("Is {the} on the SIDE? | Is {the} on the SIDE side of the photo? | Is {the} to the SIDE?")
PREMISE = lines("""
    What color is {the}? | What colour is {the}? | Where is {the}? | What is next to {the}? | What is on {the}?
    What is behind {the}? | What is {the} made of? | What is near {the}? | What is in front of {the}?
    What is under {the}?
    What kind of {one} is this? | What shape is {the}? | Is {the} large or small? | Is {the} clean? | Is {the} damaged?
    What color are the {many}? | Where are the {many}? | What condition is {the} in? | Tell me the color of {the}.
    Is {the} old or new? | What can be seen beside {the}? | where is {the} located | What is above {the}?
""")
DESCRIBE = lines("""
    Describe the scene. | Describe the photo. | What is happening? | What is going on here? | What does the photo show?
    Describe what you see. | Summarize this image. | Describe the situation. | What is happening in this picture?
""")
DESCRIBE_THING = lines("Describe {the}. | Tell me about {the}. | Describe the {many}.")
ANYTHING = DESCRIBE + lines("""
    What is this? | What sport is this? | What room is this? | What is in the photo? | What animal is this?
    Where was this taken? | What season is it? | Who is this? | What are they doing? | Describe the hazards.
""")
NUMBERS = lines("no | one | two | three | four | five | six | seven | eight")
