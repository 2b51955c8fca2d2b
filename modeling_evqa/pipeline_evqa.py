"""The `explainable-vqa` pipeline: look for what the question names, answer and explain, then check the reason."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from PIL import Image
from transformers import Pipeline

from .check_evqa import Check, agreements, best_supported, lowered
from .inputs_evqa import as_rows, row_candidates, split_options
from .looking_evqa import Looker
from .memory_evqa import FeatureMemory
from .outputs_evqa import EvqaGeneration
from .refusals_evqa import refuted_refusals
from .reliance_evqa import Box, phrase_reliance, probability_drops
from .saving_evqa import push

__all__ = ["EvqaPipeline"]

Result = dict[str, Any]

CPU_BATCH_SIZE, GPU_BATCH_SIZE = 4, 16  # on a processor, larger batches cost memory and gain next to nothing
LONGEST_BRIEF_ANSWER = 3  # words
FIELDS = ("answer", "score", "rationale", "evidence", "unsupported", "reliance")


class EvqaPipeline(Pipeline):
    """Answers a question about a photo, says why, and boxes what that sentence names.

    >>> explain(image="kitchen.jpg", question="Is the stove on?")  # doctest: +SKIP
    {'answer': 'no', 'score': 0.91, 'rationale': 'the burners are dark', 'evidence': [...], 'unsupported': []}
    """

    _load_processor = True
    _load_image_processor = _load_video_processor = _load_feature_extractor = _load_tokenizer = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("local_files_only", None)  # `pipeline()` has used it, and passes it on regardless
        super().__init__(*args, **kwargs)
        self.model.eval()
        self.source: Any = None  # how `load_pipeline` made it
        self._start_session()

    def _start_session(self) -> None:
        self.memory = FeatureMemory(self.model, self.processor)
        self._lock = threading.RLock()  # tokenizers and backbones keep state between calls, and the memory is shared

    def __call__(
        self, image: Any = None, question: Any = None, *, batch_size: int | None = None, **options: Any
    ) -> Any:
        """
        Args:
            image: A path, URL, bytes, PIL image or array, or a list of them. Without `question`: a mapping with
                `image` and `question` (and perhaps `candidates` or `given_answer`), or a list, generator or data
                set of such mappings.
            question: One question, or a list. A single image or question is paired with each of the other.
            candidates: Answers to choose among.
            given_answer: An answer to explain, in place of the model's own.
            threshold: The lowest score of a returned box.
            ground_on: "rationale" or "question".
            num_beams, generate_kwargs: Transformers' generation settings, for the rationale.
            verify: Add `reliance`: how far the answer's probability falls when each phrase's boxes are hidden.

        Returns:
            A result for one question, a list for a list, and an iterator for a generator or data set.
        """
        batch_size = self.batch_size if batch_size is None else batch_size
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        options.pop("num_workers", None)  # the towers already keep every core busy
        row_options, call_options = split_options(options)
        call_options["generate_kwargs"] = self._forward_params["generate_kwargs"] | call_options["generate_kwargs"]
        rows = as_rows(image, question, self.processor.load_photo)
        results = self._run(
            iter([rows] if isinstance(rows, Mapping) else rows),
            batch_size,
            self._preprocess_params | row_options,
            self._forward_params | call_options,
        )
        if isinstance(rows, Mapping):
            return next(results)
        return list(results) if isinstance(rows, list | tuple) else results

    @property
    def batch_size(self) -> int:
        return self._batch_size or (CPU_BATCH_SIZE if self.device.type == "cpu" else GPU_BATCH_SIZE)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return *split_options(options), {}

    # The chain

    def _run(self, rows: Iterator[Any], batch_size: int, row_options: Any, call_options: Any) -> Iterator[Result]:
        while chunk := list(islice(rows, batch_size)):
            prepared = [self.preprocess(row, **row_options) for row in chunk]
            yield from map(self.postprocess, self._forward(prepared, **call_options))

    def preprocess(self, row: Any, **defaults: Any) -> dict[str, Any]:
        """Check one row and open its photo. The result is itself a valid row."""
        if not isinstance(row, Mapping) or row.get("image") is None or "question" not in row:
            raise ValueError("each input needs an `image` and a `question`")
        candidates = row_candidates(row, defaults, explains_first=bool(self.processor.answer_labels))
        photo = self.processor.load_photo(row["image"])
        with self._lock:
            self.processor.prompt_ids(row["question"])
            self.processor.encode_candidates([candidates])
        return {"image": photo, "question": row["question"], "candidates": candidates or None}

    def _forward(
        self,
        rows: list[dict[str, Any]],
        generate_kwargs: Mapping[str, Any],
        threshold: float | None = None,
        ground_on: str | None = None,
        verify: bool = False,
    ) -> list[Result]:
        photos, questions = [row["image"] for row in rows], [row["question"] for row in rows]
        threshold = self._threshold(threshold)
        with self._lock:
            candidates = self.processor.encode_candidates([row["candidates"] or [] for row in rows])
            findings = self.findings(photos, questions)
            generated = self.generate(photos, questions, findings, candidates=candidates, **generate_kwargs)
            if refuted := refuted_refusals(self, photos, questions, generated):
                answered = self.generate(
                    [photos[row] for row in refuted],
                    [questions[row] for row in refuted],
                    [findings[row] for row in refuted],
                    must_answer=range(len(refuted)),
                    **generate_kwargs,
                )
                generated.replace_rows(refuted, answered)
            beams = [[self.processor.decode_rationale(beam.ids) for beam in own] for own in generated.rationales]
            checks = best_supported(self.checks, photos, beams)
            results = []
            for index, (row, check) in enumerate(zip(rows, checks, strict=True)):
                check = replace(check, is_disputed=self._disputes(row, findings[index], generated.probabilities[index]))
                result = self._scored_answer(row, generated, index, check) | {
                    "rationale": check.sentence,
                    "evidence": check.evidence(threshold),
                    "unsupported": check.unsupported,
                    # These are for benchmarks; `postprocess` leaves them out.
                    "probability": generated.probabilities[index],
                    "support": check.support,
                    "likeliest": beams[index][0],
                }
                if self.model.grounder is not None and (ground_on or self.processor.ground_on) == "question":
                    evidence = self._evidence(row["image"], row["question"], threshold)
                    result["evidence"] = self.processor.with_spans_in(check.sentence, evidence)
                if verify:
                    result["reliance"] = phrase_reliance(self, row["image"], row["question"], result)
                results.append(result)
        return results

    def _disputes(self, row: Mapping[str, Any], findings: str | None, probability: float) -> bool:
        """Whether the model is more sure than not of another answer than the given one, and so invents its reason."""
        given = row["candidates"] or []
        if len(given) != 1 or probability >= 0.5 or self.processor.answer_labels:
            return False
        if len(given[0].split()) > LONGEST_BRIEF_ANSWER:  # a sentence is checked instead
            return False
        own = self.generate([row["image"]], [row["question"]], [findings], explain=False)
        return (
            own.probabilities[0] > 0.5 and self.processor.decode_answer(own.answer_ids[0]).lower() != given[0].lower()
        )

    def _scored_answer(self, row: Mapping[str, Any], generated: EvqaGeneration, index: int, check: Check) -> Result:
        choice, score = generated.choices[index], generated.scores[index]
        if choice is None:
            answer = self.processor.decode_answer(generated.answer_ids[index])
        else:
            answer = row["candidates"][choice]
            if len(row["candidates"]) > 1:  # the score is its share
                return {"answer": answer, "score": score}
            # Asked to be brief, the model would never write a whole sentence, however true.
            if len(answer.split()) > LONGEST_BRIEF_ANSWER and not self.processor.answer_labels:
                score = self.checks([row["image"]], [answer])[0].support
        return {"answer": answer, "score": lowered(score, check.support, self.model.config.support_penalty)}

    def postprocess(self, result: Result) -> Result:
        return {name: result[name] for name in FIELDS if name in result} | {"score": round(result["score"], 4)}

    # Its steps, over loaded photos

    def generate(
        self,
        photos: Sequence[Any],
        questions: Sequence[str],
        findings: Sequence[str | None] | None = None,
        **options: Any,
    ) -> EvqaGeneration:
        """`EvqaModel.generate`, with its `options`. A recent photo is not encoded again."""
        with self._lock, self.device_placement():
            index, prefixes = self.memory.prefixes(photos)
            text = self.ensure_tensor_on_device(**self.processor.encode_text(questions, index, findings=findings))
            return self.model.generate(**text, prefixes=prefixes, **options)

    def look(self, photos: Sequence[Any], sentences: Sequence[str]) -> list[list[Any]]:
        """For each photo, the grounder's `Sighting` of each phrase of its sentence."""
        with self._lock, self.device_placement():
            return Looker(self.model, self.processor, self.memory.regions).look(photos, sentences)

    def findings(self, photos: Sequence[Any], questions: Sequence[str]) -> list[str | None]:
        """What the grounder adds to each question's prompt."""
        with self._lock, self.device_placement():
            return Looker(self.model, self.processor, self.memory.regions).findings(photos, questions)

    def checks(self, photos: Sequence[Any], sentences: Sequence[str]) -> list[Check]:
        with self._lock, self.device_placement(), torch.no_grad():
            replies = agreements(self.model, self.processor, *self.memory.prefixes(photos), sentences)
            rows = zip(sentences, self.look(photos, sentences), replies, strict=True)
        return [Check(sentence, sightings, reply, self.model.config) for sentence, sightings, reply in rows]

    def _evidence(self, photo: Any, text: str, threshold: float) -> list[Result]:
        return [item for sighting in self.look([photo], [text])[0] for item in sighting.evidence(threshold)]

    # Other questions about a photo

    def prepare(self, image: Any) -> None:
        """Encode a photo ahead of its first question, such as while someone types it."""
        photo = self.processor.load_photo(image)
        with self._lock, self.device_placement():
            self.memory.prefixes([photo])
            if self.model.grounder is not None:
                self.memory.regions([photo])

    def ground(self, image: Any, text: str, threshold: float | None = None) -> list[Result]:
        """Evidence for any sentence, such as another system's rationale. Spans index `text`."""
        if self.model.grounder is None:
            raise ValueError("this model is Ours-C: it has no grounding head")
        return self._evidence(self.processor.load_photo(image), text, self._threshold(threshold))

    def check(self, image: Any, sentence: str, threshold: float | None = None) -> Result:
        """Whether the photo bears out any sentence: its `support`, from 0 to 1, `evidence` and `unsupported`."""
        if self.model.grounder is None and self.processor.answer_labels:
            raise ValueError("this model has neither a grounding head nor a decoder that can be asked")
        self.processor.check_sentence(sentence)
        [check] = self.checks([self.processor.load_photo(image)], [sentence])
        evidence = check.evidence(self._threshold(threshold))
        return {"support": round(check.support, 4), "evidence": evidence, "unsupported": check.unsupported}

    def _threshold(self, given: float | None) -> float:
        split_options({"threshold": given})
        return self._forward_params.get("threshold", self.model.config.box_threshold) if given is None else given

    def reliance(self, image: Any, question: str, result: Result) -> list[Result]:
        """For each boxed phrase of a result: `drop` with its boxes hidden, and `control_drop` with others as large."""
        with self._lock:
            return phrase_reliance(self, self.processor.load_photo(image), question, result)

    def probability_drops(
        self, image: Any, question: str, answer: str, regions: Sequence[Sequence[Box]]
    ) -> list[float]:
        """How far the answer's raw probability falls when each group of boxes is hidden. Negative if it rises."""
        with self._lock:
            return probability_drops(self, self.processor.load_photo(image), question, answer, regions)

    def draw(self, image: Any, result: Result, question: str | None = None) -> Image.Image:
        """The photo with the result's boxes and, beneath it, the question if given, the answer and the rationale."""
        return self.processor.draw(image, result, question)

    # Saving

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        # The base class would leave out the processor's settings and code.
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """A new repository is private, and a public one is refused, unless `private=False`."""
        return push(self.save_pretrained, repo_id, **options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """As its source and settings, which is quick to hash, unless its weights have changed since it was loaded."""
        return (self.source and self.source.reduce(self)) or super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"memory": None, "_lock": None, "source": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._start_session()
