"""Beam search on a hand-made language of four tokens, and Transformers' generation settings on a tiny model."""

from math import exp

import pytest
import torch
from transformers import GenerationConfig, pipeline

from modeling_evqa import load_pipeline
from modeling_evqa.answers_evqa import SureRefusals
from modeling_evqa.context_evqa import Context
from modeling_evqa.decoder_evqa import Pass
from modeling_evqa.generation_evqa import beam_search, ending_log_probs
from modeling_evqa.search_evqa import Search

END, START = 0, 4
# The chance of each next token, by the last one. [1] has 0.8 * 0.9 = 0.72, and [2, 3] has 0.19 * 0.9 * 0.9 = 0.154.
NEXT = torch.tensor(
    [[0.25] * 4, [0.9, 0.05, 0.03, 0.02], [0.05, 0.03, 0.02, 0.9], [0.9, 0.05, 0.03, 0.02], [0.006, 0.8, 0.19, 0.004]]
)


class Language:
    def can_continue(self, *_):
        return True

    def step(self, tokens, *arguments):
        return Pass(True, None, NEXT[tokens["input_ids"][arguments[-1]]].log())

    start = step


def started(rows=1):
    prefix = {"input_ids": torch.tensor([[START]]), "position_ids": torch.tensor([[0]])}
    return Context.unread(Language(), [prefix] * rows).read_prefixes()


@pytest.mark.parametrize(
    ("beams", "length_penalty", "ranked"), [(1, 5, [[1]]), (2, 4, [[1], [2, 3]]), (2, 5, [[2, 3], [1]])]
)
def test_a_length_penalty_favours_the_longer_beam(beams, length_penalty, ranked):
    # The two rank alike where 1.5 ** penalty = log 0.154 / log 0.72, at 4.29.
    [found] = beam_search(started(), Search([END], 5, beams, length_penalty))
    assert [beam.ids for beam in found] == ranked
    assert [exp(beam.log_prob) for beam in found] == pytest.approx([0.72 if ids == [1] else 0.1539 for ids in ranked])


def test_a_refusal_must_be_likelier_than_all_other_answers_together():
    chances, first, later = torch.tensor([[0.4, 0.35, 0.25], [0.6, 0.3, 0.1]]), torch.zeros(2, 1), torch.zeros(2, 2)
    assert SureRefusals(token_id=0)(first, chances.log()).exp().flatten().tolist() == pytest.approx(
        [0, 0.35, 0.25, 0.6, 0.3, 0.1]
    )
    assert SureRefusals(token_id=0)(later, chances.log()).argmax(1).tolist() == [0, 0]
    assert SureRefusals(token_id=0, barred_rows=[1])(first, chances.log()).argmax(1).tolist() == [1, 1]


def test_sampling_follows_the_probabilities():
    torch.manual_seed(0)
    firsts = [beams[0].ids[0] for beams in beam_search(started(2000), Search([END], 1, do_sample=True))]
    assert firsts.count(2) / 2000 == pytest.approx(0.19, abs=0.03)


def test_the_likelihood_of_endings():
    first, none, last = ending_log_probs(started(3), [[[2, 3], [1]], [], [[1]] * 20], END)
    assert [exp(value) for value in first + last] == pytest.approx([0.1539] + [0.72] * 21) and none == []


def test_generation_settings_govern_the_rationale_alone(explain, photo):
    def ids(**settings):
        generated = explain.generate([explain.processor.load_photo(photo)], ["Why?"], **settings)
        assert generated.answer_ids == plain.answer_ids
        return generated.rationale_ids[0]

    plain = explain.generate([explain.processor.load_photo(photo)], ["Why?"])
    [greedy] = plain.rationale_ids
    assert ids(max_new_tokens=2) == ids(generation_config=GenerationConfig(max_new_tokens=2)) == greedy[:2]
    assert greedy[0] not in ids(suppress_tokens=greedy[:1])
    assert ids(eos_token_id=greedy[3]) == greedy[: greedy.index(greedy[3])]
    assert ids(do_sample=True, top_k=1) == greedy != ids(do_sample=True, temperature=5.0)
    assert (
        len(set(unrepeated := ids(no_repeat_ngram_size=1, max_new_tokens=40, min_new_tokens=40)))
        == len(unrepeated)
        == 40
    )


def test_a_saved_generation_config_is_obeyed_and_a_call_overrides_it(explain, photo, tmp_path):
    short, whole = explain(photo, "Why?", generate_kwargs={"max_new_tokens": 2}), explain(photo, "Why?")
    assert short != whole
    explain.model.generation_config.max_new_tokens = 2
    explain.save_pretrained(tmp_path)
    assert GenerationConfig.from_pretrained(tmp_path).max_new_tokens == 2
    for loaded in (
        load_pipeline(tmp_path, dtype="float32", device="cpu"),
        pipeline("explainable-vqa", str(tmp_path), device="cpu"),
    ):
        assert loaded(photo, "Why?") == short
        assert loaded(photo, "Why?", generate_kwargs={"max_new_tokens": 8}) == whole


@pytest.mark.parametrize("settings", [{"max_new_token": 2}, {"penalty_alpha": 0.6}])
def test_a_setting_that_would_be_ignored_is_refused(explain, photo, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        explain(photo, "Why?", generate_kwargs=settings)
