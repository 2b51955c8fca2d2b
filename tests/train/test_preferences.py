"""The second stage of the shipped weights."""

import random
from math import log

import pytest
import torch

from modeling_evqa.context_evqa import Context
from modeling_evqa.decoder_evqa import TorchDecoder
from modeling_evqa.generation_evqa import pad_rows
from scripts.answerer.graded import Grade, Graded, checks_on
from scripts.answerer.prefer import answer_losses, preference_loss, reason_losses


def test_the_preference_is_the_share_of_the_good_reasons():
    log_probs = torch.tensor([0.36, 0.09, 0.01]).log()  # their roots are 0.6, 0.3 and 0.1
    grades = [Grade.FALSE, Grade.TRUE, Grade.SUPPORTING]
    assert preference_loss(log_probs, grades, Grade.TRUE) == pytest.approx(-log(0.4))
    assert preference_loss(log_probs, grades, Grade.SUPPORTING) == pytest.approx(-log(0.1))
    assert preference_loss(log_probs, [Grade.FALSE] * 3, Grade.TRUE) == 0


@torch.no_grad()
def test_a_lone_good_reason_has_the_loss_of_an_ordinary_record(build, photo):
    model, processor = build()
    batch = processor([photo], ["Which?"], ["red"], ["it is red"], findings=[None])
    expected = model.eval()(**batch).loss_dict
    prefix = model.encode_image(batch["prefixes"][0], batch["pixel_values"][0])
    prompt = Context.unread(TorchDecoder(model.vlm), [prefix]).read(*pad_rows([processor.prompt_ids("Which?")], "cpu"))
    rows = [Graded("Which?", "red", "red", {"it is red": Grade.SUPPORTING})]
    torch.testing.assert_close(sum(answer_losses(prompt, rows, processor)), expected["ans"])
    torch.testing.assert_close(sum(reason_losses(prompt, rows, processor)), expected["tr"])


def test_the_check_is_taught_a_false_reason_beside_a_true_one():
    graded = Graded("Where?", "kitchen", "kitchen", {"there is a bed": Grade.FALSE, "there is a stove": Grade.TRUE})
    assert [(one.question, one.answer) for one in checks_on(graded, random.Random(0))] == [
        ("Is this true of the photo: there is a bed?", "no"),
        ("Is this true of the photo: there is a stove?", "yes"),
    ]
