import pytest
from huggingface_hub.utils import httpx

from evqa_cli.page.model import SharedModel


def test_only_the_latest_photo_is_encoded_ahead(model):
    shared = SharedModel(model.load)
    shared.expect("first.png")
    shared.expect("second.png")
    shared.get_ready()
    shared.get_ready()
    assert (model.prepared, model.loads) == (["second.png"], 1)


def test_a_model_that_fails_to_load_early_tells_the_next_question():
    def load():
        raise OSError("no such model")

    shared = SharedModel(load)
    shared.get_ready()
    with pytest.raises(OSError, match="no such model"), shared.in_turn():
        pass


def test_an_empty_page_loads_the_model_and_an_upload_is_encoded(work, serve, model):
    with httpx.Client(base_url=serve(work.queue(None)), trust_env=False) as client:
        client.post("/review/start")
        assert model.is_loaded.wait(30)
        client.post("/review/upload", params={"name": "new.png"}, content=(work.folder / "new.png").read_bytes())
        assert model.has_prepared.wait(30)
    assert [photo.size for photo in model.prepared] == [(800, 600)] and model.loads == 1
