"""The `explainable-vqa` pipeline: generate, propose the rationale's phrases, ground them."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import torch
from transformers import Pipeline

from .configuration_evqa import MAX_BEAMS
from .reliance_evqa import Box, control_boxes, hide

__all__ = ["EvqaPipeline"]

Result = dict[str, Any]

CPU_BATCH_SIZE, GPU_BATCH_SIZE = 4, 16  # on a processor, larger batches cost memory and gain next to nothing
REMEMBERED_BYTES = 32 * 2**20  # of towers' features: about thirty-five photos under the default preset
ROW_OPTIONS = ("candidates", "given_answer")
CALL_OPTIONS = ("threshold", "ground_on", "num_beams", "verify")


class EvqaPipeline(Pipeline):
    """Answers a question about a photo, says why, and boxes what that sentence names.

    >>> explain(image="kitchen.jpg", question="Is the stove on?")  # doctest: +SKIP
    {'answer': 'no', 'score': 0.91, 'rationale': 'the burners are dark', 'evidence': [...]}
    """

    _load_processor = True
    _load_image_processor = _load_video_processor = _load_feature_extractor = _load_tokenizer = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("local_files_only", None)  # `pipeline()` has used it, and passes it on regardless
        super().__init__(*args, **kwargs)
        self.model.eval()
        self._features: OrderedDict[tuple[Any, ...], torch.Tensor] = OrderedDict()
        self._lock = threading.RLock()  # tokenizers keep their settings between calls, and the features are shared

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
            num_beams: For the rationale.
            verify: Add `reliance`: how far the answer's probability falls when each phrase's boxes are hidden.

        Returns:
            A result for one question, a list for a list, and an iterator for a generator or data set.
        """
        batch_size = self.batch_size if batch_size is None else batch_size
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        options.pop("num_workers", None)  # the towers already keep every core busy
        row_options, call_options, _ = self._sanitize_parameters(**options)
        rows = _as_rows(image, question, self.processor.load_photo)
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

    def _run(self, rows: Iterator[Any], batch_size: int, row_options: Any, call_options: Any) -> Iterator[Result]:
        while chunk := list(islice(rows, batch_size)):
            prepared = [self.preprocess(row, **row_options) for row in chunk]
            with self._lock, self.device_placement(), torch.no_grad():
                results = self._forward(prepared, **call_options)
            yield from map(self.postprocess, results)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        if unknown := options.keys() - {*ROW_OPTIONS, *CALL_OPTIONS}:
            raise TypeError(f"unknown options {sorted(unknown)}; choose among {[*ROW_OPTIONS, *CALL_OPTIONS]}")
        options = {name: value for name, value in options.items() if value is not None}
        if options.get("ground_on", "rationale") not in ("rationale", "question"):
            raise ValueError(f"ground_on is 'rationale' or 'question', not {options['ground_on']!r}")
        if not 1 <= options.get("num_beams", 1) <= MAX_BEAMS:
            raise ValueError(f"num_beams is from 1 to {MAX_BEAMS}, not {options['num_beams']}")
        if not 0 <= options.get("threshold", 0) <= 1:
            raise ValueError(f"threshold is from 0 to 1, not {options['threshold']}")
        row_options = {name: options.pop(name) for name in ROW_OPTIONS if name in options}
        return row_options, options, {}

    def preprocess(self, row: Any, **defaults: Any) -> dict[str, Any]:
        """Check one row and open its photo. The result is itself a valid row."""
        if not isinstance(row, Mapping) or row.get("image") is None or "question" not in row:
            raise ValueError("each input needs an `image` and a `question`")
        candidates, given = (defaults.get(name) if row.get(name) is None else row[name] for name in ROW_OPTIONS)
        if candidates is not None and given is not None:
            raise ValueError("pass candidates or given_answer, not both")
        if candidates is not None and (isinstance(candidates, str) or not len(candidates)):
            raise ValueError("candidates must be a list of one or more answers")
        if given is not None and self.processor.answer_labels:
            raise ValueError("this model writes its rationale before it answers, so it cannot explain a given answer")
        answers = list(dict.fromkeys(candidates)) if candidates is not None else [given] * (given is not None)
        photo = self.processor.load_photo(row["image"])
        with self._lock:
            self.processor.encode_text([row["question"]], [0], [photo.size])
            self.processor.encode_candidates([answers])
        return {"image": photo, "question": row["question"], "candidates": answers or None}

    def _forward(
        self,
        rows: list[dict[str, Any]],
        threshold: float | None = None,
        ground_on: str | None = None,
        num_beams: int | None = None,
        verify: bool = False,
    ) -> list[Result]:
        photos, questions = [row["image"] for row in rows], [row["question"] for row in rows]
        generated = self._generate(photos, questions, [row["candidates"] or [] for row in rows], num_beams=num_beams)
        results = [
            {
                "answer": self.processor.decode_answer(answer) if choice is None else row["candidates"][choice],
                "score": score,
                "rationale": self.processor.decode_rationale(rationale),
                "evidence": [],
            }
            for row, answer, rationale, score, _, choice in zip(rows, *generated.values(), strict=True)
        ]
        if self.model.detector is not None:
            self._add_evidence(photos, questions, results, threshold, ground_on or self.processor.ground_on)
        if verify:
            for result, photo, question in zip(results, photos, questions, strict=True):
                result["reliance"] = self.reliance(photo, question, result)
        return results

    def _add_evidence(
        self, photos: Any, questions: list[str], results: list[Result], threshold: float | None, ground_on: str
    ) -> None:
        if ground_on == "question":
            for result, evidence in zip(results, self._ground(photos, questions, threshold), strict=True):
                result["evidence"] = [_respan(item, result["rationale"]) for item in evidence]
            return
        sentences = [
            self.processor.name_pronoun(result["rationale"], question, result["answer"])
            for result, question in zip(results, questions, strict=True)
        ]
        for result, named, evidence in zip(results, sentences, self._ground(photos, sentences, threshold), strict=True):
            result["evidence"] = self.processor.restore_pronoun(evidence, named, result["rationale"])

    def postprocess(self, result: Result) -> Result:
        return result | {"score": round(result["score"], 4)}

    def _encode(self, photos: Sequence[Any], encode: Any, prepare: Any) -> tuple[list[int], list[Any], torch.Tensor]:
        """Each photo's index among the distinct ones, their sizes, and their features, remembered by content."""
        setting = (encode.__name__, self.model.dtype, self.model.device, self.processor.image_splitting)
        keys = [(photo.digest, photo.size, *setting) for photo in photos]
        distinct = dict(zip(keys, photos, strict=True))
        for key, photo in distinct.items():
            if key not in self._features:
                self._features[key] = encode(prepare(photo))
            self._features.move_to_end(key)
        features = torch.cat([self._features[key] for key in distinct])
        while sum(tensor.nbytes for tensor in self._features.values()) > REMEMBERED_BYTES:
            self._features.popitem(last=False)
        return [list(distinct).index(key) for key in keys], [photo.size for photo in distinct.values()], features

    def _generate(self, photos: Sequence[Any], questions: Sequence[str], candidates: Any, **options: Any) -> Any:
        index, sizes, features = self._encode(photos, self.model.encode_image, self.processor.pixel_values)
        inputs = self.processor.encode_text(questions, index, sizes) | self.processor.encode_candidates(candidates)
        return self.model.generate(**self.ensure_tensor_on_device(**inputs), image_features=features, **options)

    def _ground(self, photos: Sequence[Any], sentences: Sequence[str], threshold: float | None) -> list[list[Result]]:
        phrases = [self.processor.propose_phrases(sentence) for sentence in sentences]
        evidence: list[list[Result]] = [[] for _ in photos]
        # A sentence that names nothing needs no detector pass.
        if rows := [row for row, found in enumerate(phrases) if found]:
            photos, phrases = [photos[row] for row in rows], [phrases[row] for row in rows]
            sentences = [sentences[row] for row in rows]
            index, _, features = self._encode(photos, self.model.encode_regions, self.processor.detector_pixel_values)
            inputs = self.processor.encode_phrases(sentences, phrases) | {"photo_index": torch.tensor(index)}
            grounding = self.model.ground(**self.ensure_tensor_on_device(**inputs), detector_features=features)
            threshold = self.model.config.box_threshold if threshold is None else threshold
            found = self.processor.post_process_evidence(grounding, phrases, [p.size for p in photos], threshold)
            for row, boxes in zip(rows, found, strict=True):
                evidence[row] = boxes
        return evidence

    def ground(self, image: Any, text: str, threshold: float | None = None) -> list[Result]:
        """Evidence for any sentence, such as another system's rationale. Spans index `text`."""
        if self.model.detector is None:
            raise ValueError("this model is Ours-C: it has no grounding head")
        with self._lock, torch.no_grad():
            return self._ground([self.processor.load_photo(image)], [text], threshold)[0]

    def probability_drops(
        self, image: Any, question: str, answer: str, regions: Sequence[Sequence[Box]]
    ) -> list[float]:
        """How far the answer's raw probability falls when each group of boxes is hidden. Negative if it rises."""
        photo = self.processor.load_photo(image)
        photos = [photo, *(hide(photo, boxes) for boxes in regions)]
        with self._lock:
            # Results are in lower case, but the probability that matters is that of the model's own spelling.
            [own] = self._generate([photo], [question], [[]], explain=False).answer_ids
            spelling = self.processor.decode_answer(own, lower=False)
            answer = spelling if spelling.lower() == answer.lower() else answer
            generated = self._generate(photos, [question] * len(photos), [[answer]] * len(photos), explain=False)
        whole, *hidden = generated.probabilities
        return [whole - probability for probability in hidden]

    def reliance(self, image: Any, question: str, result: Result) -> list[Result]:
        """For each boxed phrase of a result: `drop` with its boxes hidden, and `control_drop` with others as large."""
        photo = self.processor.load_photo(image)
        boxes: dict[str, list[Box]] = {}
        for item in result["evidence"]:
            boxes.setdefault(item["phrase"], []).append(item["box"])
        regions = [region for own in boxes.values() for region in (own, control_boxes(own, photo.size))]
        drops = self.probability_drops(photo, question, result["answer"], regions) if regions else []
        return [
            {"phrase": phrase, "drop": round(drop, 4), "control_drop": round(control, 4)}
            for phrase, drop, control in zip(boxes, drops[::2], drops[1::2], strict=True)
        ]

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        # The base class would leave out the processor's settings and code.
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def _upload_modified_files(self, *args: Any, **kwargs: Any) -> Any:
        return self.model._upload_modified_files(*args, **kwargs)


def _as_rows(image: Any, question: Any, load_photo: Any) -> Mapping[str, Any] | Iterable[Any]:
    if question is None:
        is_image = isinstance(image, str | bytes) or hasattr(image, "__array__")
        if is_image or not (isinstance(image, Iterable) or hasattr(image, "__getitem__")):
            raise ValueError("pass an image and a question, or records that hold both")
        return image
    images_vary, questions_vary = _is_many(image), _is_many(question)
    if images_vary and questions_vary:
        if hasattr(image, "__len__") and hasattr(question, "__len__") and len(image) != len(question):
            raise ValueError(f"got {len(image)} images but {len(question)} questions")
        rows = ({"image": one, "question": asked} for one, asked in zip(image, question, strict=True))
    elif images_vary:
        rows = ({"image": one, "question": question} for one in image)
    elif questions_vary:
        photo = load_photo(image)
        rows = ({"image": photo, "question": asked} for asked in question)
    else:
        return {"image": image, "question": question}
    return list(rows) if isinstance(image if images_vary else question, list | tuple) else rows


def _is_many(value: Any) -> bool:
    if hasattr(value, "__array__") or hasattr(value, "read") or isinstance(value, str | bytes | bytearray | Mapping):
        return False
    return isinstance(value, Iterable | torch.utils.data.Dataset) and not isinstance(value, memoryview)


def _respan(item: Result, rationale: str) -> Result:
    """A span always indexes the rationale, so a question's phrase has one only where the rationale repeats it."""
    item = {key: value for key, value in item.items() if key != "span"}
    start = rationale.find(item["phrase"])
    return item if start < 0 else item | {"span": [start, start + len(item["phrase"])]}
