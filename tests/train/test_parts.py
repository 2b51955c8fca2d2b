from itertools import islice

import pytest
import torch

from modeling_evqa.manifest import Manifest
from modeling_evqa.storage import cache_folder
from processing.readers import read_records
from processing.records import Record
from train import data
from train.calibration import fit_calibration
from train.features import Tower, open_towers
from train.loop import learning_rate_factor
from train.replies import make_room_for_replies
from train.settings import TrainSettings


def many_records():
    records = [
        Record(str(index), "Why?" * (index % 7 + 1), f"{index % 60}.jpg", answers=["yes"]) for index in range(300)
    ]
    # Two names for each photo.
    return records, {f"{index}.jpg": data.PhotoInfo(str(index % 30), (9, 9)) for index in range(60)}


def test_the_validation_slice_shares_no_photo():
    records, photos = many_records()
    training, validation = data.split_by_photo(records, photos, 0.2, seed=0)
    assert (len(training), len(validation)) == (240, 60)
    assert not {photos[r.image] for r in training} & {photos[r.image] for r in validation}


def test_each_epoch_has_each_record_once_in_a_new_order():
    records, photos = many_records()
    ids = [
        example.record.id for batch in islice(data.training_batches(records, photos, 16, 0), 38) for example in batch
    ]
    assert sorted(ids[:300]) == sorted(ids[300:]) == sorted(record.id for record in records)
    assert ids[:300] != ids[300:]


def test_small_batches_hold_each_answer_in_proportion():
    records = [Record(str(n), "OK?", f"{n}.jpg", answers=["no" if n % 4 else "yes"]) for n in range(20)]
    photos = {record.image: data.PhotoInfo(record.id, (9, 9)) for record in records}
    for batch in islice(data.training_batches(records, photos, 4, 0), 15):
        assert [example.record.answers for example in batch].count(["yes"]) == 1


def test_the_schedule():
    assert [learning_rate_factor(step, 40) for step in (0, 1, 21, 39)] == pytest.approx([0.5, 1, 0.5, 1 / 38])


def test_features_are_cached_by_photo_weights_and_preprocessing(build, squares):
    assert "evqa-tests-" in str(cache_folder("features"))
    model, processor = build()
    photos = data.inspect_records(read_records(squares).records)
    path, photo = next(iter(photos.items()))
    needs, messages, passes = {"image": set(photos.values())}, [], []
    first = open_towers(model, processor, needs, 1, print)["image"](path, photo)
    model.vlm.model.vision_model.register_forward_hook(lambda *_: passes.append(1))
    tower = open_towers(model, processor, needs, 1, print)["image"]
    torch.testing.assert_close(tower("renamed.png", photo), first, atol=0, rtol=0)
    assert not passes

    tower.file(photo).write_bytes(b"damaged")
    torch.testing.assert_close(tower(path, photo), first, atol=0, rtol=0)
    assert passes
    processor.image_processor.image_mean = [0, 0, 0]
    other_pixels = Tower(model, processor, "image", 1).key
    torch.nn.init.ones_(model.vlm.model.connector.modality_projection.proj.weight)
    other_weights = Tower(model, processor, "image", 1).key
    model.config.merge_patches = True
    assert len({tower.key, other_pixels, other_weights, Tower(model, processor, "image", 1).key}) == 4

    assert not open_towers(model, processor, needs, 1e-7, messages.append)["image"].is_cached
    assert "do not fit" in messages[0] and not list(cache_folder("features").glob("*/*.safetensors"))


def test_calibration_recovers_a_known_distortion():
    odds = torch.linspace(-4, 4, 2000)
    assert fit_calibration(odds.sigmoid().tolist(), (odds / 2 + 1).sigmoid().tolist()) == pytest.approx(
        [0.5, 1], abs=0.01
    )


def test_flags_override_a_recipe(tmp_path):
    (tmp_path / "recipe.toml").write_text('Learning-Rate = 1e-3\npreset = "paper"\nseed = 3')
    settings = TrainSettings.from_recipe(str(tmp_path / "recipe.toml"), seed=4, model="mine", epochs=None)
    assert (settings.learning_rate, settings.seed, settings.preset) == (1e-3, 4, None)


@pytest.mark.parametrize("line", ["rate = 1", "epochs = 0", "epochs = nan", "seed = 1.5", "preset = 'x'", "epochs ="])
def test_a_bad_recipe_is_named(tmp_path, line):
    (tmp_path / "recipe.toml").write_text(line)
    with pytest.raises(ValueError, match=r"recipe\.toml: "):
        TrainSettings.from_recipe(str(tmp_path / "recipe.toml"))


@pytest.mark.parametrize(("answer", "refusal_token_id"), [("red", 7), ("None", None), ("none seen", None)])
def test_a_taught_none_is_an_answer_and_no_refusal(build, answer, refusal_token_id):
    (model, processor), manifest = build(), Manifest({}, config={"refusal_token_id": 7})
    make_room_for_replies(manifest, model.config, processor, [Record("1", "What damage?", "1.jpg", answers=[answer])])
    assert manifest.config["refusal_token_id"] == refusal_token_id
