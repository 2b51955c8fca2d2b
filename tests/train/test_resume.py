import errno
import json
import os
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file

from modeling_evqa import loading
from modeling_evqa.adapters import WEIGHTS
from train import checkpoints

FLAGS = ["--epochs", 8, "--save-steps", 1, "--dropout", 0.1]


def assert_same_run(folder, other):
    torch.testing.assert_close(load_file(folder / WEIGHTS), load_file(other / WEIGHTS), atol=0, rtol=0)
    assert (folder / "losses.json").read_text() == (other / "losses.json").read_text()


def test_a_killed_run_resumes_to_the_same_weights(train, bare, squares, tmp_path):
    train(tmp_path / "whole", *FLAGS)
    command = [sys.executable, "-m", "evqa_cli", "train", squares, "--out", tmp_path / "killed", *bare(), *FLAGS]
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    while process.poll() is None and not any(int(p.name[5:]) >= 4 for p in tmp_path.glob("killed/checkpoints/step-*")):
        time.sleep(0.01)
    process.kill()
    assert process.wait() != 0 and not checkpoints.is_finished(tmp_path / "killed")
    train(tmp_path / "killed", *FLAGS, "--resume")
    assert_same_run(tmp_path / "killed", tmp_path / "whole")


@pytest.fixture
def fill_disk_at_step_5(evqa, squares, monkeypatch):
    def run(out, *flags):
        def save_until_full(tensors, save=checkpoints.save):
            if (out / "checkpoints/step-000000004").exists():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return save(tensors)

        with monkeypatch.context() as patch:
            patch.setattr(checkpoints, "save", save_until_full)
            assert evqa("train", squares, "--out", out, *flags)[0] == 1

    return run


def test_a_run_resumes_after_a_release_ships_another_default_model(
    train, evqa, squares, fill_disk_at_step_5, tmp_path, monkeypatch
):
    for seed, name in enumerate(["old", "new"]):
        train(tmp_path / name, "--max-steps", 1, "--seed", seed)
    monkeypatch.setattr(loading, "DEFAULT_MODEL", tmp_path / "old")
    train(tmp_path / "whole", start=FLAGS)
    fill_disk_at_step_5(tmp_path / "out", *FLAGS)
    monkeypatch.setattr(loading, "DEFAULT_MODEL", tmp_path / "new")
    status, _, error = evqa(
        "train", squares, "--out", tmp_path / "out", *FLAGS, "--resume", "--model", tmp_path / "new"
    )
    assert status == 1 and "the starting model" in error
    train(tmp_path / "out", "--resume", start=FLAGS)
    assert_same_run(tmp_path / "out", tmp_path / "whole")


def test_a_full_disk_loses_no_checkpoint_and_changes_are_refused(
    train, evqa, bare, squares, fill_disk_at_step_5, tmp_path
):
    out = tmp_path / "out"
    fill_disk_at_step_5(out, *bare(), *FLAGS)
    assert [path.name for path in (out / "checkpoints").glob("*step*")] == ["step-000000004"]

    for flags, cause in [
        ([], "pass --resume"),
        (["--resume", "--seed", 1], "seed (was 0, now 1)"),
        (["--resume", "--limit", 11], "the training data"),
    ]:
        status, _, error = evqa("train", squares, "--out", out, *bare(), *FLAGS, *flags)
        assert status == 1 and cause in error
    train(out, *FLAGS, "--resume", "--cache-gb", 0)
    train(tmp_path / "whole", *FLAGS)
    assert_same_run(out, tmp_path / "whole")
    assert "already finished" in train(out, *FLAGS, "--resume")


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_another_folder_is_never_overwritten(evqa, squares, tmp_path, flags):
    (tmp_path / "README.md").write_text("mine")
    status, _, error = evqa("train", squares, "--out", tmp_path, *flags)
    assert status == 1 and "is not empty" in error
    assert (tmp_path / "README.md").read_text() == "mine"


def test_two_ranks_and_accumulation_match_one_pass(train, two_ranks, bare, squares, tmp_path):
    flags = ["--max-steps", 4, "--batch-size", 5]  # an epoch's last batch has one record, which leaves a rank idle
    train(tmp_path / "one", *flags)
    train(tmp_path / "accumulated", *flags, "--micro-batch-size", 2)
    assert "2 processes" in two_ranks("train", squares, "--out", tmp_path / "two", *bare(), *flags)
    expected = json.loads((tmp_path / "one/losses.json").read_text())
    for name in ("accumulated", "two"):
        torch.testing.assert_close(
            json.loads((tmp_path / name / "losses.json").read_text()), expected, atol=1e-4, rtol=1e-4
        )
        weights, one = load_file(tmp_path / name / WEIGHTS), load_file(tmp_path / "one" / WEIGHTS)
        # Adam turns the rounding noise of a zero gradient into a full step, so single weights may differ.
        assert torch.cat([(weights[key] - one[key]).abs().flatten() for key in one]).mean() < 1e-6


def test_a_truncated_optimizer_file_is_named_with_its_remedy(train, evqa, bare, squares, fill_disk_at_step_5, tmp_path):
    fill_disk_at_step_5(tmp_path, *bare(), *FLAGS)
    [file] = tmp_path.glob("checkpoints/*/optimizer.safetensors")
    file.write_bytes(file.read_bytes()[:1000])
    status, _, error = evqa("train", squares, "--out", tmp_path, *bare(), *FLAGS, "--resume")
    assert status == 1 and f"{file}: damaged" in error and "Delete it" in error
    file.unlink()
    train(tmp_path, *FLAGS, "--resume")
    assert checkpoints.is_finished(tmp_path)
