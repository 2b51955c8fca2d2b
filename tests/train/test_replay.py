from dataclasses import replace

from processing.records import Record
from train.data import Example
from train.replay import general_replies, with_replay
from train.settings import TrainSettings

RECORDS = [Record(str(n), "Is it daytime?", f"{n}.jpg", answers=["approved"]) for n in range(10)]


def reply(records):
    return [replace(record, answers=["own"], rationales=["a kite is flying"]) for record in records]


def test_replies_are_about_the_users_photos_and_never_contradict_a_taught_question():
    replies = general_replies(RECORDS, reply, seed=0)
    assert {record.image for record in replies} == {record.image for record in RECORDS}
    assert any("kite" in record.question and record.rationales for record in replies)
    assert all(record.answers == ["own"] and record.question != "Is it daytime?" for record in replies)


def test_a_batch_gains_replies_about_its_own_photos():
    batch = [Example(record, None) for record in RECORDS[:4]]
    [mixed] = with_replay(iter([batch]), general_replies(RECORDS, reply, seed=0), ratio=0.5, seed=0)
    assert mixed[:4] == batch
    assert [example.record.answers for example in mixed[4:]] == [["own"]] * 2
    assert {example.record.image for example in mixed[4:]} <= {example.record.image for example in batch}
    assert list(with_replay(iter([batch]), [], ratio=0, seed=0)) == [batch]


def test_a_trained_model_is_kept_by_default_and_a_presets_backbones_are_not():
    assert TrainSettings().replay_for(20) > TrainSettings().replay_for(2000) > 0
    assert TrainSettings(preset="default").replay_for(20) == TrainSettings(replay=0).replay_for(20) == 0
