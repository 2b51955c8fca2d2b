"""The demo's page. Photos live in the session's memory, and reach the disk for good only when the user saves one."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import gradio as gr
from markupsafe import Markup, escape

from processing.drawing_evqa import draw_result
from processing.images_evqa import Photo
from processing.marks_evqa import phrase_colours, split_at_phrases

from .labelling import save_record

# System fonts, so that the page asks nothing of a font server.
THEME = gr.themes.Base(primary_hue="amber", font=["system-ui", "sans-serif"], font_mono=["monospace"])
STYLE = """
.gradio-container { max-width: 1200px !important; margin: auto; }
#view img { max-height: 62vh; max-width: 100%; margin: auto; border-radius: 6px; }
#view p { font-size: 1.2rem; overflow-wrap: anywhere; }
#view .answer { font-size: 1.7rem; font-weight: 700; margin-right: .5rem; }
#view mark { color: black; border-radius: 4px; padding: 0 .25em; }
"""


@dataclass
class Session:
    photo: Photo | None = None
    question: str = ""
    result: Any = None


def _box_names(result: Any) -> list[str]:
    return [f"{number}. {item['phrase']}" for number, item in enumerate(result["evidence"] if result else (), 1)]


def render(session: Session, ticked: list[str], is_calibrated: bool) -> str:
    """`Markup.format` escapes what it is given, so a question or rationale stays text."""
    if session.photo is None:
        return "<p>Drop in a photo to begin.</p>"
    result = session.result
    evidence = result["evidence"] if result else []
    colours = phrase_colours(evidence)
    shown = [item | {"tag": name} for item, name in zip(evidence, _box_names(result), strict=True) if name in ticked]
    picture = io.BytesIO()
    draw_result(session.photo, None, {"evidence": shown}).save(picture, "JPEG", quality=88)
    page = Markup('<img alt="The photo" src="data:image/jpeg;base64,{}">').format(
        base64.b64encode(picture.getvalue()).decode()
    )
    if result:
        why = Markup().join(
            Markup('<mark style="background:{}">{}</mark>').format(colours[phrase], text) if phrase else text
            for text, phrase, _ in split_at_phrases(result["rationale"], evidence)
        )
        score = f"{result['score']:.0%} confident{'' if is_calibrated else ' (uncalibrated)'}"
        page += Markup('<p>{}</p><p><span class="answer">{}</span>{}</p><p id="why">Why: {}</p>').format(
            session.question, result["answer"], score, why
        )
    return str(page)


def render_reliance(reliance: list[dict[str, Any]]) -> str:
    if not reliance:
        return "<p>There is no box to hide.</p>"
    rows = Markup().join(
        Markup("<tr><td>{}</td><td>{:+z.0f}</td><td>{:+z.0f}</td></tr>").format(
            item["phrase"], -100 * item["drop"], -100 * item["control_drop"]
        )
        for item in reliance
    )
    return (
        "<p>Change in the answer's probability, in points. The answer rested on a thing if hiding it costs"
        " more than hiding as much of the photo elsewhere.</p>"
        f"<table><tr><th>Phrase</th><th>Hidden</th><th>Elsewhere hidden</th></tr>{rows}</table>"
    )


def _reporting(handler: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(handler)
    def reporting(*arguments: Any) -> Any:
        try:
            return handler(*arguments)
        except (ValueError, OSError) as error:  # Gradio shows a message as HTML
            raise gr.Error(str(escape(str(error))), print_exception=False) from None

    return reporting


def build_page(explain: Any, records: Path, uploads: Path) -> gr.Blocks:
    is_calibrated = explain.model.config.calibration is not None

    def show(session: Session) -> tuple[Any, ...]:
        names, result = _box_names(session.result), session.result or {"answer": "", "rationale": ""}
        boxes = gr.CheckboxGroup(choices=names, value=names, visible=bool(names))
        tools = gr.Column(visible=session.result is not None)
        return render(session, names, is_calibrated), result["answer"], result["rationale"], boxes, "", "", tools

    def open_photo(session: Session, upload: str) -> tuple[Any, ...]:
        file = Path(upload)
        try:
            session.photo, session.result = explain.processor.load_photo(file), None
        except ValueError as error:
            gr.Warning(str(escape(str(error).replace(upload, file.name))))
        finally:
            if file.resolve().is_relative_to(uploads.resolve()):
                file.unlink(missing_ok=True)
        return None, *show(session)  # the picker empties, ready for the next photo

    def ask(session: Session, question: str) -> tuple[Any, ...]:
        if session.photo is None:
            raise ValueError("drop in a photo first")
        session.result, session.question = explain(session.photo, question), question
        return show(session)

    def answered(session: Session) -> Photo:
        if session.photo is None or session.result is None:
            raise ValueError("ask a question first")
        return session.photo

    def verify(session: Session) -> str:
        return render_reliance(explain.reliance(answered(session), session.question, session.result))

    def save(session: Session, answer: str, rationale: str, ticked: list[str]) -> str:
        photo = answered(session)
        kept = [
            item
            for item, name in zip(session.result["evidence"], _box_names(session.result), strict=True)
            if name in ticked
        ]
        count = save_record(records, photo, session.question, answer, rationale, kept)
        note = Markup("<p>Saved: {0} in all. Train on them with <code>evqa train {1} --out my-model</code></p>")
        return str(note.format(count, records))

    with gr.Blocks(title="evqa", analytics_enabled=False) as page:
        session = gr.State(Session())
        gr.Markdown("# evqa\nAsk a photo a question, and see the reasons. Nothing leaves this computer.")
        with gr.Row():
            with gr.Column(scale=3):
                view = gr.HTML(render(Session(), [], is_calibrated), elem_id="view")
            with gr.Column(scale=2):
                upload = gr.File(label="Photo", height=150)
                question = gr.Textbox(label="Question", placeholder="What is happening?", max_lines=1)
                ask_button = gr.Button("Ask", variant="primary")
                with gr.Column(visible=False) as tools:
                    verify_button = gr.Button("Check reliance")
                    reliance = gr.HTML(elem_id="reliance")
                    with gr.Column(variant="panel"):
                        gr.Markdown("**Correct it, and save it for training**")
                        answer = gr.Textbox(label="Answer")
                        rationale = gr.Textbox(label="Rationale")
                        boxes = gr.CheckboxGroup(label="Boxes that are right")
                        save_button = gr.Button("Save record")
                        saved = gr.HTML(elem_id="saved")
        everything = [view, answer, rationale, boxes, reliance, saved, tools]
        private: dict[str, Any] = {"api_visibility": "private", "concurrency_id": "model"}
        upload.upload(open_photo, [session, upload], [upload, *everything], **private)
        gr.on([question.submit, ask_button.click], _reporting(ask), [session, question], everything, **private)
        boxes.input(lambda state, ticked: render(state, ticked, is_calibrated), [session, boxes], view, **private)
        verify_button.click(_reporting(verify), session, reliance, **private)
        save_button.click(_reporting(save), [session, answer, rationale, boxes], saved, **private)
    return page
