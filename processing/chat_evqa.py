"""A backbone's chat template, cut into the pieces that `EvqaProcessor` puts around a question and its answer."""

from typing import Any

from transformers import ProcessorMixin

ANSWER_REQUEST = "\nGive a very brief answer."
RATIONALE_REQUEST = "Describe what in the image supports your answer, in one full sentence."
QUESTION, ANSWER = "QUESTION-GOES-HERE", "ANSWER-GOES-HERE"

# SmolVLM's template as format 1 wrote it out. These were its defaults, which its files therefore leave unsaid.
FORMAT_1_PROMPTS = {
    "prompt_start": "<|im_start|>User:",
    "photo_start": "<|im_start|>User:<image>",
    "prompt_end": "\nGive a very brief answer.<end_of_utterance>\nAssistant:",
    "rationale_cue": "\nUser: Describe the image in one short sentence.<end_of_utterance>\nAssistant:",
    "end_token": "<end_of_utterance>",
}


def chat_prompts(backbone: ProcessorMixin) -> dict[str, Any]:
    """`EvqaProcessor`'s prompt settings, such that its prompts are those of `backbone.apply_chat_template`."""
    tokenizer = backbone.tokenizer
    question = _text(QUESTION + ANSWER_REQUEST)
    asked = {"role": "user", "content": [{"type": "image"}, question]}
    photo_start, _, prompt_end = _render(backbone, [asked]).partition(QUESTION)
    prompt_start = _render(backbone, [{"role": "user", "content": [question]}]).partition(QUESTION)[0]
    if not prompt_end or photo_start == prompt_start:
        raise ValueError("its chat template does not put an image before the user's text")

    answered = {"role": "assistant", "content": [_text(ANSWER)]}
    asked_why = {"role": "user", "content": [_text(RATIONALE_REQUEST)]}
    after_answer = _render(backbone, [asked, answered, asked_why]).partition(ANSWER)[2]
    closers = [token for token in tokenizer.get_added_vocab() if token.strip() and after_answer.startswith(token)]
    end_token = max(closers, key=len, default=tokenizer.eos_token)
    return {
        "prompt_start": prompt_start,
        "photo_start": photo_start,
        "prompt_end": prompt_end,
        "rationale_cue": after_answer.removeprefix(end_token),
        "end_token": end_token,
        "add_special_tokens": not (tokenizer.bos_token and photo_start.startswith(tokenizer.bos_token)),
    }


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _render(backbone: ProcessorMixin, messages: list[dict[str, Any]]) -> str:
    # A model that can think aloud first would spend the answer's few tokens on that.
    options = {"enable_thinking": False} if "enable_thinking" in str(backbone.chat_template) else {}
    return backbone.apply_chat_template(messages, add_generation_prompt=True, **options)
