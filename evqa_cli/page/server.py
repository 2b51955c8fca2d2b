"""The page's routes, on Gradio's server. Boxes, phrases and keys are tied too closely for its ready-made components."""

import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import BackgroundTasks, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from processing.limits_evqa import check_text
from processing.marks_evqa import PALETTE

from .forms import Form
from .model import SharedModel
from .queue import Queue
from .views import View, counts_view, photo_view, queue_view, reliance_view

STATIC = Path(__file__).with_name("static")
MAX_UPLOAD_BYTES = 300 * 2**20
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass
class Place:
    id: str


@dataclass
class Filter:
    show: str
    search: str


@dataclass
class Edit:
    id: str
    revision: str
    form: Form


@dataclass
class Question:
    photo: str
    question: str


def build_server(queue: Queue, load_model: Callable[[], Any]) -> Any:
    """`load_model` returns the pipeline, and is not called while the user only reviews."""
    server = gr.Server(openapi_url=None)
    server.middleware("http")(_only_from_the_page)
    for kind in (ValueError, OSError):
        server.add_exception_handler(kind, lambda request, error: JSONResponse({"problem": str(error)}, 400))
    server.get("/")(lambda: FileResponse(STATIC / "index.html"))
    server.mount("/page", StaticFiles(directory=STATIC))
    lock = threading.Lock()  # of the queue; it is never held while the model runs
    model = SharedModel(load_model)
    _add_queue_routes(server, queue, lock, model)
    _add_photo_routes(server, queue, lock, model)
    _add_model_routes(server, queue, lock, model)
    return server


async def _only_from_the_page(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    """Any site that the user visits can send requests to 127.0.0.1, or point a name of its own at it."""
    own_origin = f"{request.url.scheme}://{request.url.netloc}"
    is_local = request.url.hostname in ("127.0.0.1", "localhost")
    if not is_local or request.headers.get("origin", own_origin) != own_origin:
        return JSONResponse({"problem": "only the page itself, at 127.0.0.1 or localhost, may ask this"}, 403)
    response = await respond(request)
    response.headers.update(HEADERS)
    return response


def _add_queue_routes(server: Any, queue: Queue, lock: threading.Lock, model: SharedModel) -> None:
    @server.post("/review/start")
    def start(afterwards: BackgroundTasks) -> View:
        with lock:
            if not queue.items:  # with nothing to review, a question comes next
                afterwards.add_task(model.get_ready)
            return queue_view(queue, queue.current) | {"palette": PALETTE}

    @server.post("/review/open")
    def open_result(place: Place) -> View:
        with lock:
            queue.open(place.id)
            return queue_view(queue, place.id)

    @server.post("/review/filter")
    def narrow(chosen: Filter) -> View:
        with lock:
            queue.narrow(chosen.show, chosen.search)
            return queue_view(queue, queue.current)

    @server.post("/review/draft")
    def draft(edit: Edit) -> View:
        with lock:
            queue.keep_draft(queue.item(edit.id, edit.revision), edit.form)
            return {"counts": counts_view(queue)}

    @server.post("/review/save")
    def save(edit: Edit) -> View:
        with lock:
            queue.save(queue.item(edit.id, edit.revision), edit.form)
            return queue_view(queue, edit.id)

    @server.post("/review/delete")
    def delete(edit: Edit) -> View:
        with lock:
            queue.delete(queue.item(edit.id, edit.revision), edit.form)
            return queue_view(queue, edit.id)


def _add_photo_routes(server: Any, queue: Queue, lock: threading.Lock, model: SharedModel) -> None:
    @server.get("/review/photo/{key}")
    def photo(key: str) -> Response:
        content, _ = queue.photos.preview(queue.photos.source(key))
        return Response(content, media_type="image/jpeg")

    def add_photo(content: bytes, name: str) -> View:
        with lock:
            in_use = [image for item in queue.items.values() if (image := item.result.record.image)]
            source = queue.photos.add(content, name, in_use)
            model.expect(queue.photos.image(source))
            return photo_view(queue, source)

    @server.post("/review/upload")
    async def upload(request: Request, name: str, afterwards: BackgroundTasks) -> View:
        content = bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > MAX_UPLOAD_BYTES:
                raise ValueError(f"{name}: larger than the limit of {MAX_UPLOAD_BYTES // 2**20} MB")
        afterwards.add_task(model.get_ready)  # while the user types a question
        return await run_in_threadpool(add_photo, bytes(content), name)


def _add_model_routes(server: Any, queue: Queue, lock: threading.Lock, model: SharedModel) -> None:
    @server.post("/review/ask")
    def ask(asked: Question) -> View:
        """A question that the photo has already keeps its record, and the model's answer is only told."""
        question, source = check_text(asked.question), queue.photos.source(asked.photo)
        with model.in_turn() as explain:
            answered = explain(queue.photos.image(source), question)
        with lock:
            known = queue.find(source, question)
            item = known or queue.add(source, question, answered)
        return {"id": item.id, "wasKnown": known is not None, "answer": answered["answer"]}

    @server.post("/review/reliance")
    def reliance(edit: Edit) -> View:
        with lock:
            item = queue.item(edit.id)
        source, form = queue.photo_of(item), edit.form
        evidence = [{"phrase": thing.phrase, "box": list(box)} for thing in form.things for box in thing.boxes]
        result = {"answer": check_text(form.answer, "answer"), "rationale": form.rationale, "evidence": evidence}
        with model.in_turn() as explain:
            drops = explain.reliance(queue.photos.image(source), item.result.record.question, result)
        return reliance_view(drops, form, photo_view(queue, source)["size"])
