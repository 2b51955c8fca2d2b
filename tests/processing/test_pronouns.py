import pytest

from processing.pronouns_evqa import name_pronoun, restore_pronoun


@pytest.mark.parametrize(
    ("question", "answer", "rationale", "subject"),
    [
        ("What animal is this?", "giraffe", "it has a long neck", "the giraffe"),
        ("What sport are they playing?", "baseball", "they are on a field", "the people"),
        ("Is the cat on the couch asleep?", "yes", "it has its eyes closed", "the cat"),
        ("Is the woman's hair natural?", "no", "it is pink", "the hair"),
        ("Are the cars on the road moving?", "no", "They are parked", "the cars"),
        ("Is there a spoon?", "yes", "it is next to the cup", "the spoon"),
        ("Is there a spoon?", "no", "it is a fork", None),
        ("What room is this?", "kitchen", "it has a stove", None),
        ("Is this a zoo?", "no", "it is in the wild", None),
        ("Is it raining?", "yes", "it is wet", None),
        ("What animal is this?", "bear", "it is a teddy bear", None),
        ("Is the cat asleep?", "yes", "its eyes are shut", None),
    ],
)
def test_a_pronoun_is_named_only_where_its_meaning_is_clear(question, answer, rationale, subject):
    expected = f"{subject} {rationale.split(' ', 1)[1]}" if subject else rationale
    assert name_pronoun(rationale, question, answer) == expected


def test_spans_index_the_rationale_again():
    evidence = [{"phrase": "giraffe", "span": [4, 11], "score": 1}, {"phrase": "neck", "span": [18, 22], "score": 0.5}]
    assert restore_pronoun(evidence, "the giraffe has a neck", "it has a neck") == [
        {"phrase": "it", "span": [0, 2], "score": 1},
        {"phrase": "neck", "span": [9, 13], "score": 0.5},
    ]
    dog = [{"phrase": "dogs", "span": [0, 4]}]
    assert restore_pronoun(dog, "dogs bark", "dogs bark") == dog
