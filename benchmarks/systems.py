"""The systems that the quality benchmarks compare, with their slow work kept in one folder for the next run."""

import json
import zlib
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from safetensors.torch import load_file, save_file
from tqdm.auto import tqdm

from evaluate_evqa import bootstrap_interval
from modeling_evqa import load_pipeline
from modeling_evqa.memory_evqa import FeatureMemory
from modeling_evqa.prefixes_evqa import Tensors

BACKBONES = {"256M": "HuggingFaceTB/SmolVLM-256M-Instruct", "500M": "HuggingFaceTB/SmolVLM-500M-Instruct"}
ROWS_AT_ONCE = 4

Row = dict[str, Any]


class StoredFeatures(FeatureMemory):
    """Keeps the towers' features on disk too, so that systems with the same towers encode a photo once among them."""

    def __init__(self, pipe: Any, folder: Path) -> None:
        super().__init__(pipe.model, pipe.processor)
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def _recall(self, photos: Sequence[Any], encode: Callable[[Any], Tensors], settings: tuple[Hashable, ...]) -> Any:
        towers = settings[0]
        if towers == "image":
            towers = (self.model.config.get_text_config().hidden_size, self.model.config.merge_patches)

        def stored(photo: Any) -> Tensors:
            key = repr((photo.digest, towers, self.model.runtime is not None))
            file = self.folder / f"{xxhash.xxh3_128_hexdigest(key.encode())}.safetensors"
            if not file.exists():
                scratch = file.with_suffix(f".{id(self)}")
                save_file({name: tensor.contiguous() for name, tensor in encode(photo).items()}, scratch)
                scratch.replace(file)
            return load_file(file)

        return super()._recall(photos, stored, settings)


class System:
    """`config` changes the loaded model's configuration. Delete `out` after changing a model or the code."""

    def __init__(self, name: str, out: Path, model: str | None = None, dtype: str | None = None, **config: Any) -> None:
        self.name, self.out, self.model, self.dtype, self.config = name, out, model, dtype, config

    @cached_property
    def pipe(self) -> Any:
        pipe = load_pipeline(self.model, dtype=self.dtype)
        pipe.model.config.update(self.config)
        pipe.memory = StoredFeatures(pipe, self.out / "features")
        return pipe

    def results(self, name: str, rows: Sequence[Row]) -> list[Row]:
        """The pipeline's, for rows with `id`, `image` and `question`. `evqa evaluate` can score their file."""
        return self._kept(name, rows, self.pipe_results)

    def answers(self, name: str, rows: Sequence[Row], findings: bool = True) -> list[Row]:
        """Each row's `answer` alone, which is far quicker, with or without the model's findings."""

        def answer(some: list[Row]) -> list[Row]:
            photos = [self.pipe.processor.load_photo(row["image"]) for row in some]
            questions = [row["question"] for row in some]
            seen = self.pipe.findings(photos, questions) if findings else None
            generated = self.pipe.generate(photos, questions, seen, explain=False)
            answers = [self.pipe.processor.decode_answer(ids) for ids in generated.answer_ids]
            for index, row in enumerate(some):
                if findings and answers[index] == "none":  # the pipeline may withdraw a refusal
                    answers[index] = self.pipe_results([row])[0]["answer"]
            return [{"answer": answer} for answer in answers]

        return self._kept(f"{name}-answers" + ("" if findings else "-unaided"), rows, answer)

    def checks(self, name: str, rows: Sequence[Row]) -> list[Row]:
        """The check of each row's `sentence`, with its two inputs."""

        def check(some: list[Row]) -> list[Row]:
            photos = [self.pipe.processor.load_photo(row["image"]) for row in some]
            found = self.pipe.checks(photos, [row["sentence"] for row in some])
            names = ("support", "agreement", "weakest", "unsupported")
            return [{name: getattr(one, name) for name in names} for one in found]

        return self._kept(name, rows, check)

    def pipe_results(self, rows: list[Row]) -> list[Row]:
        """With the `probability`, `support` and `likeliest` beam that users do not see."""
        prepared = [self.pipe.preprocess({"image": row["image"], "question": row["question"]}) for row in rows]
        return self.pipe._forward(prepared, generate_kwargs={})

    def file(self, name: str) -> Path:
        return self.out / f"{name}.{self.name}.jsonl"

    def _kept(self, name: str, rows: Sequence[Row], run: Callable[[list[Row]], list[Row]]) -> list[Row]:
        self.out.mkdir(parents=True, exist_ok=True)
        with self.file(name).open("a+", encoding="utf-8") as stream:
            stream.seek(0)
            done = {result["id"]: result for result in map(json.loads, stream)}
            new = {row["id"]: row for row in rows if row["id"] not in done}
            left = sorted(new.values(), key=lambda row: str(row["image"]))
            for first in tqdm(range(0, len(left), ROWS_AT_ONCE), desc=self.file(name).stem, delay=5, mininterval=30):
                some = left[first : first + ROWS_AT_ONCE]
                for row, result in zip(some, run(some), strict=True):
                    done[row["id"]] = {"id": row["id"], **result}
                    print(json.dumps(done[row["id"]]), file=stream, flush=True)
        return [done[row["id"]] for row in rows]


def half_of(photo: Path | str) -> int:
    """0 for the `dev` photos on which `score` is calibrated, and 1 for those on which that is judged."""
    return zlib.crc32(Path(photo).name.encode()) % 2


def share(values: Sequence[Any]) -> str:
    """The mean in percent, with its 95% interval and the count."""
    percents = 100 * np.array(values, dtype=float)
    low, high = bootstrap_interval(percents) or (np.nan, np.nan)
    return f"{percents.mean():.1f} [{low:.1f}, {high:.1f}] of {len(percents)}"
