"""Every Python sample and `evqa` command in the docs runs, on tiny models and made-up files of the names they use."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import transformers

from tests.mock_hub import TOKEN
from tests.tiny import SIZES, bert_tokenizer

ROOT = Path(__file__).parent.parent
FIRST = ["docs/training.md", "docs/usage.md"]  # they make the models that other pages load
PAGES = [*FIRST, "README.md", "model_card.md", "evaluate_evqa/vts/README.md"]
PAGES += [name for page in sorted(ROOT.glob("docs/*.md")) if (name := f"docs/{page.name}") not in FIRST]
RUNNER = """
import json, pathlib, shutil
import modeling_evqa.loading
from evqa_cli.main import main
modeling_evqa.loading.DEFAULT_MODEL = pathlib.Path("default").resolve()
samples = json.loads(pathlib.Path("samples.json").read_text())
for page, sample in samples:
    if isinstance(sample, str):
        exec(compile(sample, page, "exec"), {})
    else:
        for output in ["exported", *(name for flag, name in zip(sample, sample[1:]) if flag == "--out")]:
            shutil.rmtree(output) if pathlib.Path(output).is_dir() else pathlib.Path(output).unlink(missing_ok=True)
        assert main(sample) == 0, (page, sample)
print(len(samples))
"""


def samples():
    for page in PAGES:
        for language, code in re.findall(r"```(python|bash)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S):
            if language == "python":
                yield page, code.replace("THIS/REPOSITORY", "you/evqa")
            else:
                commands = re.findall(r"^(?:evqa|python3? dev\.py) (?!test|demo|review)(.*)", code, re.M)
                yield from ((page, shlex.split(command, comments=True)) for command in commands)


def make_files(folder, photo):
    name, question, why = "COCO_val2014_000000000007.jpg", "Is it a dog?", "a dog is near the wall"
    for copy in (f"coco/val2014/{name}", f"photos/{name}", "gqa/7.jpg"):
        (folder / copy).parent.mkdir(parents=True)
        shutil.copy(photo, folder / copy)
    record = {
        "id": "1",
        "image": str(folder / "photos" / name),
        "question": question,
        "answer": "yes",
        "rationale": why,
    }
    boxed = record | {"evidence": [{"phrase": "dog", "box": [1, 1, 30, 30]}]}
    result = boxed | {"evidence": [{"phrase": "dog", "box": [1, 1, 30, 30], "score": 0.5}]}
    vqa_x = {
        "1": {
            "question": question,
            "answers": [{"answer": "yes"}],
            "image_id": "7",
            "image_name": name,
            "explanation": [why],
        }
    }
    coco = {
        "images": [{"id": 7, "file_name": name, "width": 64, "height": 48}],
        "categories": [{"id": 1, "name": "dog"}],
    }
    instances = coco | {"annotations": [{"id": 1, "image_id": 7, "category_id": 1, "bbox": [1, 1, 29, 29]}]}
    documents = {
        "records.jsonl data.jsonl vqa-e-syn.jsonl": boxed,
        "a.jsonl b.jsonl": result,
        "questions.jsonl": {"image": name, "question": question, "answer": "yes"},
        "nlx-gpt.json text-only.json": [{"image_id": 1, "caption": f"yes because {why}"}],
        "vqaX_train.json vqaX_val.json vqaX_test.json": vqa_x,
        "VQA-E_val_set.json": [
            {
                "img_id": 7,
                "question": question,
                "answers": ["yes"],
                "multiple_choice_answer": "yes",
                "explanation": [why, 1],
            }
        ],
        "instances_val2014.json result.json": instances,
        "captions_val2014.json": coco | {"annotations": [{"id": 1, "image_id": 7, "caption": why}]},
        "train_balanced_questions.json": {"1": {"imageId": "7", "question": question, "answer": "yes"}},
        "train_sceneGraphs.json": {"7": {"objects": {"5": {"name": "dog", "x": 1, "y": 1, "w": 9, "h": 9}}}},
        "processed_explanation_train.json": {"1": "(obj:5) is near"},
    }
    for names, document in documents.items():
        for file in names.split():
            (folder / file).write_text(json.dumps(document) + "\n")
    (folder / "site.csv").write_text(f"image,question,answer,rationale\n{name},{question},yes,{why}\n")
    (folder / "questions.txt").write_text(question)
    shutil.copytree(ROOT / "examples", folder / "examples")


def test_every_sample_runs(tmp_path, photo, adapter, backbones, hub, fresh_python):
    make_files(tmp_path, photo)
    # A folder of a Hub model's name stands in for it.
    shutil.copytree(adapter, tmp_path / "default")
    for size in ("256M", "500M"):
        shutil.copytree(backbones["default"]["vlm"], tmp_path / f"HuggingFaceTB/SmolVLM-{size}-Instruct")
    shutil.copytree(backbones["default"]["detector"], tmp_path / "google/owlvit-base-patch32")
    for part in (transformers.BertModel(transformers.BertConfig(vocab_size=1030, **SIZES)), bert_tokenizer()):
        for name in ("thenlper/gte-base", "sentence-transformers/all-MiniLM-L6-v2"):
            part.save_pretrained(tmp_path / name)
    found = list(samples())
    (tmp_path / "samples.json").write_text(json.dumps(found))
    python_samples = [sample for _, sample in found if isinstance(sample, str)]
    assert len(python_samples) >= 7 and not any(re.search(r"(from|import) train\b", code) for code in python_samples)
    no_java = {"PATH": str(Path(sys.executable).parent)}
    assert fresh_python(RUNNER, with_package=True, HF_TOKEN=TOKEN, **hub.environment, **no_java) == len(found)


def test_the_trainer_example_works_as_a_script_named_train(tmp_path, squares, checkpoint, explain, photo):
    from modeling_evqa import load_pipeline

    script = shutil.copy(ROOT / "examples/finetune_with_trainer.py", tmp_path / "train.py")
    done = subprocess.run(
        [sys.executable, script, squares, tmp_path / "out", checkpoint], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    tuned = load_pipeline(tmp_path / "out", dtype="float32", device="cpu")
    assert [bool(pipe.model.grounder.grounding_head.rescore.weight.any()) for pipe in (tuned, explain)] == [True, False]


def test_the_package_carries_the_model_card():
    assert (ROOT / "modeling_evqa/weights/README.md").read_bytes() == (ROOT / "model_card.md").read_bytes()
