from dataclasses import replace

import pytest


@pytest.mark.parametrize(
    ("question", "rationale", "denied"),
    [
        ("What colour is the dog?", "there is no dog in the photo", ["dog"]),
        ("What is the dog on the sofa doing?", "there is no dog on the sofa", ["dog"]),
        ("What is the man wearing?", "the man has no hat", []),
        ("What is the man doing?", "the photo is blank", []),
    ],
)
def test_only_what_the_question_names_and_the_rationale_denies_is_looked_for_again(
    explain, question, rationale, denied
):
    assert explain.processor.denied_things(question, rationale) == denied


@pytest.mark.parametrize(("agreement", "is_withdrawn"), [(20.0, True), (-20.0, False)])
def test_a_refusal_is_withdrawn_where_the_check_finds_the_thing(explain, photo, monkeypatch, agreement, is_withdrawn):
    refusal = explain.processor.answer_ids("none")
    explain.model.config.refusal_token_id = refusal[0]
    generate, sizes = explain.generate, []

    def refusing(*arguments, **options):
        generated = generate(*arguments, **options)
        sizes.append(len(generated.answer_ids))
        for row, beams in enumerate(generated.rationales):
            if row not in options.get("must_answer", ()):
                generated.answer_ids[row] = refusal
                beams[:] = [beams[0]._replace(ids=explain.processor.rationale_tokens("there is no dog")[0])]
        return generated

    checks = explain.checks
    monkeypatch.setattr(explain, "generate", refusing)
    monkeypatch.setattr(explain, "checks", lambda *rows: [replace(one, agreement=agreement) for one in checks(*rows)])
    other, dog = explain(photo, ["Where is the cat?", "Where is the dog?"])
    assert other["answer"] == "none" and sizes == ([2, 1] if is_withdrawn else [2])
    assert (dog["answer"] != "none") == is_withdrawn
