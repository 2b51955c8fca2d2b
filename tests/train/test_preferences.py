"""The second stage of the shipped weights."""

import random
from math import log

import pytest
import torch

from scripts.answerer.graded import Grade, Graded, checks_on
from scripts.answerer.prefer import branches_of, preference_loss, row_loss
from scripts.answerer.tree import branch_log_probs


def test_the_preference_is_the_share_of_the_good_reasons():
    log_probs = torch.tensor([0.36, 0.09, 0.01]).log()  # their roots are 0.6, 0.3 and 0.1
    grades = [Grade.FALSE, Grade.TRUE, Grade.SUPPORTING]
    assert preference_loss(log_probs, grades, Grade.TRUE) == pytest.approx(-log(0.4))
    assert preference_loss(log_probs, grades, Grade.SUPPORTING) == pytest.approx(-log(0.1))
    assert preference_loss(log_probs, [Grade.FALSE] * 3, Grade.TRUE) == 0


@torch.no_grad()
def test_lone_good_reasons_in_one_tree_have_the_losses_of_ordinary_records(build, photo):
    model, processor = build()
    lessons = [("Which one?", "red", "it is red"), ("Which one?", "red", "it is dark"), ("Which wall?", "no", "none")]
    rows = [Graded(question, answer, answer, {reason: Grade.SUPPORTING}) for question, answer, reason in lessons]
    branches = [branches_of(row, None, processor) for row in rows]
    prefix = model.eval().encode_image(*processor.prepare_photo(processor.load_photo(photo)))
    log_probs = branch_log_probs(model, prefix, [one for own in branches for one in own]).split(2)
    for (question, answer, reason), *own in zip(lessons, rows, branches, log_probs, strict=True):
        expected = model(**processor([photo], [question], [answer], [reason], findings=[None])).loss_dict
        torch.testing.assert_close(row_loss(*own), expected["ans"] + expected["tr"])


def test_the_check_is_taught_a_false_reason_beside_a_true_one():
    graded = Graded("Where?", "kitchen", "kitchen", {"there is a bed": Grade.FALSE, "there is a stove": Grade.TRUE})
    assert [(one.question, one.answer) for one in checks_on(graded, random.Random(0))] == [
        ("Is this true of the photo: there is a bed?", "no"),
        ("Is this true of the photo: there is a stove?", "yes"),
    ]
