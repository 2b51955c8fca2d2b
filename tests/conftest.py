import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

ROOT = Path(__file__).parent.parent
COLOURS = ("red", "green", "blue")
# Hides this project from a child process, as on a machine that has only torch and transformers.
WITHOUT_PACKAGE = "import sys; sys.modules.update(dict.fromkeys({!r}))\n".format(
    ["modeling_evqa", "processing", "evaluate_evqa", "train", "evqa_cli", "peft", "openvino"]
)


def pytest_configure(config):
    # Before huggingface_hub is imported and reads it: tests empty these caches, and must not reach the user's own.
    folder = tempfile.TemporaryDirectory(prefix="evqa-tests-")
    os.environ["HF_ASSETS_CACHE"] = folder.name
    os.environ["ACCELERATE_MIXED_PRECISION"] = "no"  # so that runs agree closely on a processor with bfloat16 too
    if hasattr(config, "workerinput"):  # pytest-xdist has a process on each core already
        os.environ["OMP_NUM_THREADS"] = "1"
    config.add_cleanup(folder.cleanup)


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    from tests.tiny import save_backbones

    return save_backbones(tmp_path_factory.mktemp("backbones"))


@pytest.fixture(scope="session")
def build(backbones):
    """A new tiny model and its processor."""
    from modeling_evqa import assemble

    def build(preset="default", head=None, **swaps):
        chosen = {role: name for role, name in (backbones[preset] | swaps).items() if name}
        model, processor = assemble(chosen, COLOURS, {"width": 32} | (head or {}))
        model.config.update({"answer_token_limit": 3, "rationale_token_limit": 8, "box_threshold": 0.0})
        return model, processor

    return build


@pytest.fixture(scope="session")
def checkpoint(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    model, processor = build()
    model.model_card = "# A tiny model\n"
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture
def explain(checkpoint):
    from modeling_evqa import load_pipeline

    return load_pipeline(checkpoint, dtype="float32", device="cpu")


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """Twelve records, each with a photo of a coloured square."""
    folder = tmp_path_factory.mktemp("squares")
    lines = []
    for index in range(12):
        colour, box = COLOURS[index % 3], [4 + index, 6, 34 + index, 36]
        image = Image.new("RGB", (64, 48), "white")
        ImageDraw.Draw(image).rectangle(box, fill=colour)
        image.save(folder / f"{index}.png")
        record = {
            "id": f"r{index}",
            "image": f"{index}.png",
            "question": "What colour is the square?" + "?" * (index % 4),
        }
        record |= {"answer": colour, "rationale": f"the square is {colour} near the wall"}
        lines.append(json.dumps(record | {"evidence": [{"phrase": "square", "box": box}]}) + "\n")
    (folder / "records.jsonl").write_text("".join(lines))
    return folder / "records.jsonl"


@pytest.fixture(scope="session")
def adapter(backbones, squares, tmp_path_factory):
    """What `evqa train` writes, from the tiny default backbones. It can stand in for the shipped model."""
    from processing.readers import read_records
    from train.run import train
    from train.settings import TrainSettings

    folder = tmp_path_factory.mktemp("adapter")
    learning = {"max_steps": 12, "learning_rate": 1e-2, "head_learning_rate": 1e-3, "box_threshold": 0.0}
    train(
        TrainSettings(preset="default", backbones=backbones["default"], **learning),
        read_records(squares).records,
        folder,
    )
    return folder


@pytest.fixture(scope="session")
def photo(squares):
    return squares.with_name("0.png")


@pytest.fixture
def batch_of(squares):
    """The processor's batch for the first records, with any of its arguments replaced."""

    def batch_of(processor, count=3, **changes):
        rows = [json.loads(line) for line in squares.read_text().splitlines()[:count]]
        names = {"text": "question", "answers": "answer", "rationales": "rationale", "evidence": "evidence"}
        arguments = {name: [row[key] for row in rows] for name, key in names.items()}
        return processor(**arguments | {"images": [squares.with_name(row["image"]) for row in rows]} | changes)

    return batch_of


@pytest.fixture
def evqa(capsys):
    """Run the command in this process. Returns its status, output and errors."""
    from evqa_cli.main import main

    def evqa(*arguments):
        capsys.readouterr()
        return (main([str(argument) for argument in arguments]), *capsys.readouterr())

    return evqa


@pytest.fixture
def fresh_python(tmp_path):
    """Run code in a new process with an empty, offline Hub cache. Returns the JSON of its last line."""

    def fresh_python(code, with_package=False, **environment):
        variables = os.environ | {"HF_HOME": str(tmp_path / "empty-home"), "HF_HUB_OFFLINE": "1"} | environment
        command = [sys.executable, "-c", ("" if with_package else WITHOUT_PACKAGE) + code]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])

    return fresh_python


@pytest.fixture
def two_ranks():
    """Run the command as two CPU processes."""

    def two_ranks(*arguments):
        launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv_backend=c10d"]
        launcher += ["--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1", "-m", "evqa_cli"]
        loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
        variables = os.environ | {"ACCELERATE_USE_CPU": "1", "OMP_NUM_THREADS": "1"} | loopback
        command = [sys.executable, *launcher, *map(str, arguments)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stderr

    return two_ranks


@pytest.fixture
def hub():
    from tests.mock_hub import MockHub

    with MockHub() as server:
        yield server
