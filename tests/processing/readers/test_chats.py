import base64
import json
from pathlib import Path

import datasets
import pytest

from processing.readers import read_records

TURNS = [("What is it?", "A bear."), ("Its colour?", "Brown.")]
SPOKEN = [("user", "<image>\nWhat is it?"), ("assistant", "A bear."), ("user", "Its colour?"), ("assistant", "Brown.")]
MESSAGES = [{"role": role, "content": text} for role, text in SPOKEN]
PARTS = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in SPOKEN]
PARTS[0]["content"] = [{"type": "image"}, {"type": "text", "text": "What is it?"}]
CHATS = {
    "llava": {
        "image": "a.jpg",
        "conversations": [{"from": "human" if role == "user" else "gpt", "value": text} for role, text in SPOKEN],
    },
    "llama-factory": {"images": ["a.jpg", "a.jpg"], "messages": [{"role": "system", "content": "Be brief"}, *MESSAGES]},
    "trl": {"images": ["a.jpg"], "messages": PARTS},
    "prompt and completion": {"completion": PARTS[3:], "image": "a.jpg", "prompt": PARTS[:3]},
    "photo in a message": {"messages": [{"role": "user", "content": [{"type": "image", "image": "a.jpg"}]}, *PARTS]},
    "cauldron": {"images": ["a.jpg"], "texts": [{"user": q, "assistant": a, "source": "x"} for q, a in TURNS]},
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a.jpg").touch()

    def read(*rows, **options):
        (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return read_records(tmp_path / "chats.jsonl", **options)

    return read


@pytest.mark.parametrize("name", CHATS)
def test_each_turn_is_a_record(read, name):
    result = read(CHATS[name])
    assert [(record.question, *record.answers) for record in result.records] == TURNS
    assert {Path(record.image).name for record in result.records} == {"a.jpg"}
    assert result.unread_columns == (["system messages"] if name == "llama-factory" else [])


def test_ids_are_distinct_and_a_lone_turn_keeps_its_other_fields(read):
    lone = {"id": 8, "image": "a.jpg", "messages": MESSAGES[:1], "rationale": "it is furry"}
    result = read(CHATS["llava"] | {"id": 7, "rationale": "of which turn?"}, CHATS["llava"] | {"id": 7}, lone)
    assert [record.id for record in result.records] == ["7-1", "7-2", "7-1-2", "7-2-2", "8"]
    assert (result.records[-1].answers, result.records[-1].rationales) == ([], ["it is furry"])
    assert result.unread_columns == ["rationale"]


def test_embedded_photos(read, tmp_path):
    rows = [CHATS[name] | {"images": [{"bytes": b"photo", "path": None}]} for name in ("cauldron", "trl")]
    for row in rows:
        datasets.Dataset.from_list([row]).to_parquet(tmp_path / "chats.parquet")
        assert [Path(r.image).read_bytes() for r in read_records(tmp_path / "chats.parquet").records] == [b"photo"] * 2
    url = {"url": "data:image/png;base64," + base64.b64encode(b"photo").decode()}
    content = [{"type": "text", "text": "Why?"}, {"type": "image_url", "image_url": url}]
    assert Path(read({"messages": [{"role": "user", "content": content}]}).records[0].image).read_bytes() == b"photo"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": ["a.jpg", "b.jpg"]}, "it has 2 photos"),
        ({"images": []}, "'image' is missing"),
        ({"messages": MESSAGES[1:]}, "follows no question"),
        ({"messages": [{"role": "tool", "content": "7"}]}, "from 'tool'"),
        ({"messages": [{"role": "user", "content": [{"type": "video"}]}]}, "holds 'video'"),
    ],
)
def test_refusals(read, change, message):
    with pytest.raises(ValueError, match=rf"chats\.jsonl, line 2.*{message}"):
        read(CHATS["trl"], CHATS["trl"] | change)
