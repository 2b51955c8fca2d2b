from math import log

import pytest
import torch

from modeling_evqa.losses_evqa import soft_answer_loss, token_loss

PRESETS = pytest.mark.parametrize("preset", ["default", "paper"])


def test_token_loss_is_each_records_mean():
    logits = torch.tensor([[0.5, 0.5], [0.25, 0.75], [0.125, 0.875]]).log()
    losses = token_loss(logits, torch.tensor([0, 0, 0]), torch.tensor([0, 0, 3]))
    assert losses.tolist() == pytest.approx([(log(2) + log(4)) / 2, log(8)])


def test_soft_answer_loss():
    loss = soft_answer_loss(torch.tensor([[log(3), 0.0]]), torch.tensor([[1.0, 1 / 3]]))
    assert loss.item() == pytest.approx(-log(0.75) + log(2))


def test_alignment_loss(build):
    head = build()[0].alignment_head
    head.text_projection.weight.data, head.cross_projection = torch.eye(2), torch.eye(2)
    loss = head(torch.tensor([[1.0, 0], [1, 0], [3, 4]]), torch.tensor([[2.0, 0], [-1, 0], [1, 0]]))
    assert loss.tolist() == pytest.approx([0, 2, 0.4])


def test_alignment_cannot_collapse(build):
    """Unrelated features that share an offset: two free projections would reach 0 by keeping the offset alone."""
    head = build()[0].alignment_head
    torch.manual_seed(0)
    text, cross = torch.randn(400, 32) + 1, (torch.randn(400, 32) + 1).requires_grad_()
    optimizer = torch.optim.Adam([*head.parameters(), cross], 0.03)
    for _ in range(150):
        optimizer.zero_grad()
        (loss := head(text, cross).mean()).backward()
        optimizer.step()
    assert loss > 0.2


@PRESETS
def test_the_loss_is_the_posters_sum(build, batch_of, preset):
    model, processor = build(preset)
    model.config.alignment_weight = 0.5
    output = model(**batch_of(processor))
    parts = {name: value.item() for name, value in output.loss_dict.items()}
    assert min(parts.values()) > 0
    assert output.loss.item() == pytest.approx(parts["ans"] + parts["tr"] + parts["vr"] + 0.5 * parts["ta"])


@PRESETS
def test_a_mixed_batch_trains_on_what_each_record_has(build, batch_of, photo, preset):
    model, processor = build(preset)
    whole = model(**batch_of(processor, 1))
    evidence = [[{"phrase": "square", "box": [4, 6, 34, 36]}], None, None]
    rationales = ["the square is red near the wall", None, "a dog"]
    changes = {"images": [photo, photo, None], "answers": ["red", None, "blue"]}
    mixed = model(**batch_of(processor, evidence=evidence, rationales=rationales, **changes))
    assert mixed.loss_counts == {"ans": 1, "tr": 2, "vr": 1, "ta": 1}
    for term in ("ans", "vr", "ta"):
        assert mixed.loss_dict[term].item() == pytest.approx(whole.loss_dict[term].item(), rel=1e-4)
    assert model(**batch_of(processor, images=None)).loss_counts == {"ans": 0, "tr": 3, "vr": 0, "ta": 0}


def test_the_box_loss_reaches_the_decoder(build, batch_of):
    model, processor = build(head={"reads_decoder": True})
    head = model.grounder.grounding_head
    for layer in (head.rescore, head.phrase[1]):
        torch.nn.init.normal_(layer.weight)  # as after the first steps
    model(**batch_of(processor)).loss_dict["vr"].backward()
    assert model.vlm.get_decoder().layers[0].mlp.up_proj.weight.grad.abs().sum() > 0
