"""python -m scripts.grounder.train_head DATA WORK: train the box head, and write WORK/head.safetensors."""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tqdm.auto import tqdm
from transformers import AutoModelForZeroShotObjectDetection

from modeling_evqa.box_features_evqa import overlaps
from modeling_evqa.box_loss_evqa import phrase_losses
from modeling_evqa.grounder_evqa import Grounder, GrounderConfig, GroundingOutput
from processing.images_evqa import upright_size
from processing.labels_evqa import ABSENT
from processing.phrasing_evqa import GroundingProcessor
from processing.sightings_evqa import Sighting
from scripts.sample_data import SampleData, is_full_size, is_held_out

from .absence import head
from .canvases import Canvas, blank_photos, pasted_photos
from .examples import Example, Examples, mirrored
from .frozen import FrozenDetector

DETECTOR = "google/owlvit-base-patch32"
RIVALS, PHOTOS_A_STEP = 256, 6
THRESHOLDS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.35)


class Scene(NamedTuple):
    photo: Path
    size: tuple[int, int]
    examples: list[Example]
    is_mirrored: bool = False


def choose_photos(data: SampleData, flickr_photos: int, coco_photos: int) -> tuple[list[Path], list[Path]]:
    """Training and validation photos, full-size ones first."""
    flickr = sorted(data.by_photo("flickr/train.jsonl"), key=is_full_size, reverse=True)
    coco = list(filter(is_full_size, data.coco_boxes()))
    training, validation = [], []
    for photos, most, most_held_out in ((flickr, flickr_photos, 130), (coco, coco_photos, 300), (data.genome, 500, 70)):
        training += [photo for photo in photos if not is_held_out(photo)][:most]
        validation += [photo for photo in photos if is_held_out(photo)][:most_held_out]
    return training, validation


def run_head(frozen: FrozenDetector, scenes: Sequence[Scene]) -> tuple[GroundingOutput, dict[str, torch.Tensor]]:
    rows = [(index, example) for index, scene in enumerate(scenes) for example in scene.examples]
    phrases = frozen.processor.encode_labelled(
        [(example.sentence, example.labels) for _, example in rows],
        [index for index, _ in rows],
        [scene.size for scene in scenes],
    )
    regions, boxes = (torch.stack(part) for part in zip(*(frozen.photo(scene.photo) for scene in scenes), strict=True))
    for index, scene in enumerate(scenes):
        if scene.is_mirrored:  # its regions stay as they are, so only the boxes can tell a side
            boxes[index, :, 0] = 1 - boxes[index, :, 0]
    queries = frozen.queries(phrase.text for _, example in rows for phrase in example.labels)
    detect = partial(frozen.grounder.detector.score, regions, boxes, phrases["phrase_photos"], queries)
    return frozen.grounder.grounding_head(detect, phrases), phrases


def draw_scenes(examples: Examples, photos: Sequence[Path | Canvas], seed: int, mirror: bool) -> list[Scene]:
    generator, scenes = random.Random(seed), []
    for source in generator.sample(photos, len(photos)):
        if isinstance(source, Canvas):
            photo, own = source.file, examples(source.photo, upright_size(source.photo), generator)
            own = list(map(source.moved, own))
        else:
            photo, own = source, examples(source, upright_size(source), generator)
        size, is_mirrored = upright_size(photo), mirror and generator.random() < 0.5
        scenes.append(Scene(photo, size, [mirrored(one, size[0]) for one in own] if is_mirrored else own, is_mirrored))
    return scenes


@torch.no_grad()
def validate(frozen: FrozenDetector, scenes: Sequence[Scene]) -> None:
    """Prints, for each kind of example, how often the best box is right, and what each threshold gives."""
    frozen.grounder.eval()
    outcomes: dict[str, list[list[bool]]] = defaultdict(list)
    for first in range(0, len(scenes), PHOTOS_A_STEP):
        some = scenes[first : first + PHOTOS_A_STEP]
        found, phrases = run_head(frozen, some)
        named = [(one.kind, *item) for scene in some for one in scene.examples for item in one.labels.items()]
        targets = phrases["target_boxes"].split(phrases["target_counts"].tolist())
        for index, (kind, phrase, label) in enumerate(named):
            scores, boxes = found.scores[index], found.boxes[index]
            is_kept = [bool(scores.max() >= threshold) for threshold in THRESHOLDS]
            outcomes[f"{kind}: {'absent' if label.presence == ABSENT else 'present'}, verdict and box"].append(
                [bool(found.gate_logits[index] > 0), *is_kept]
            )
            if label.boxes:
                is_right = bool(overlaps(boxes[None, None, scores.argmax()], targets[index][None])[1].max() >= 0.5)
                outcomes[f"{kind}: recall"].append([is_right, *(is_right and kept for kept in is_kept)])
            if label.boxes and kind == "flickr":
                outcomes["flickr: boxed"].append([True, *is_kept])
            if kind == "count":
                sighting = Sighting(phrase, scores, frozen.processor.to_pixels(boxes, (1, 1)), (1, 1), log_odds=0)
                counts = [len(sighting.evidence(threshold)) for threshold in (0, *THRESHOLDS)]
                outcomes["count: exact"].append([count == len(label.boxes) for count in counts])
    print(f"{'':48}{'n':>6}{0:>6}", *(f"{threshold:5}" for threshold in THRESHOLDS))
    for name, rows in sorted(outcomes.items()):
        print(f"{name:48}{len(rows):6}", *(f"{100 * share:5.1f}" for share in np.mean(rows, axis=0)), flush=True)


def train(
    frozen: FrozenDetector, epochs: list[list[Scene]], held_out: list[Scene], options: argparse.Namespace
) -> None:
    box_head = frozen.grounder.grounding_head
    for module in box_head.modules():
        if isinstance(module, torch.nn.Dropout1d):
            module.p = 0.3  # whole queries: the head must manage on things that it does not know
    box_head.region[0].p = box_head.sentence.dropout.p = options.dropout
    steps = sum(len(range(0, len(scenes), PHOTOS_A_STEP)) for scenes in epochs)
    optimizer = torch.optim.AdamW(box_head.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, options.learning_rate, steps, pct_start=0.1)
    for scenes in epochs:
        frozen.grounder.train()
        for first in tqdm(range(0, len(scenes), PHOTOS_A_STEP), mininterval=20):
            found, phrases = run_head(frozen, scenes[first : first + PHOTOS_A_STEP])
            targets = [phrases[f"target_{name}"] for name in ("boxes", "counts", "presence")]
            phrase_losses(found.logits, found.boxes, found.gate_logits, *targets).mean().backward()
            torch.nn.utils.clip_grad_norm_(box_head.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        save_file({name: tensor.half() for name, tensor in box_head.state_dict().items()}, options.work / options.out)
        validate(frozen, held_out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="keeps the detector's features between runs")
    parser.add_argument("--flickr-photos", type=int, default=2000)
    parser.add_argument("--coco-photos", type=int, default=1300)
    parser.add_argument("--pasted", type=int, default=0, help="photos to add within a wide or tall margin")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--learning-rate", type=float, default=1.5e-3)
    parser.add_argument("--dropout", type=float, default=0.2)
    parser.add_argument("--start", type=Path, help="a head to go on from")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default="head.safetensors")
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    data = SampleData(options.data.resolve())
    detector = AutoModelForZeroShotObjectDetection.from_pretrained(DETECTOR).requires_grad_(False)
    grounder = Grounder(GrounderConfig(detector_config=detector.config, rivals=RIVALS), detector)
    processor = GroundingProcessor.for_detector(DETECTOR, detector.config)
    frozen = FrozenDetector(grounder, processor, options.work / "regions")

    training, validation = choose_photos(data, options.flickr_photos, options.coco_photos)
    examples = Examples(data, processor.tagger, set(training))
    pasted = pasted_photos(
        [photo for photo in training if photo in examples.coco][: options.pasted], options.work / "pasted"
    )
    pictures = [*training, *blank_photos(options.work / "blank"), *pasted, *pasted]
    epochs = [draw_scenes(examples, pictures, options.seed + epoch, mirror=True) for epoch in range(options.epochs)]
    held_out = draw_scenes(Examples(data, processor.tagger, set(validation)), validation, seed=0, mirror=False)
    nouns = Counter(noun for own in examples.absent.mentions.values() for noun in sorted(set(map(head, own))))
    nouns.update(
        {name: 5 * count for name, count in Counter(n for own in examples.genome.values() for n in own).items()}
    )
    rivals = [noun for noun, _ in nouns.most_common(RIVALS)]
    everything = [scene for scenes in (*epochs, held_out) for scene in scenes]
    frozen.learn_queries([*rivals, *(p.text for scene in everything for one in scene.examples for p in one.labels)])
    grounder.grounding_head.rivals.copy_(frozen.queries(rivals))
    if options.start:
        grounder.grounding_head.load_state_dict(load_file(options.start))
    train(frozen, epochs, held_out, options)


if __name__ == "__main__":
    main()
