"""Self-contained HTML pages, with small copies of their photos and no script."""

import base64
import io
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jinja2

from processing.atomic import write_atomically
from processing.images_evqa import load_photo
from processing.marks_evqa import split_at_phrases

THUMBNAIL_PIXELS = 400
DECODING_THREADS = 4  # Pillow decodes outside the GIL; more would only hold more large photos in memory


def thumbnails(sources: Iterable[str | None]) -> dict[str | None, dict[str, Any]]:
    """Each distinct photo's `id`, data `url`, and the `width` and `height` that boxes refer to; or its `problem`."""
    distinct = list(dict.fromkeys(sources))
    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        made = list(pool.map(_thumbnail, distinct))
    return {source: {"id": f"photo{index}", **made[index]} for index, source in enumerate(distinct)}


def _thumbnail(source: str | None) -> dict[str, Any]:
    if source is None:
        return {"problem": "Photo not found: pass --images"}
    try:
        photo = load_photo(source, enough=THUMBNAIL_PIXELS // 2)
    except (OSError, ValueError):  # the rest of the page does not depend on it, and its message names a local path
        return {"problem": "The photo cannot be read"}
    photo.image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    encoded = io.BytesIO()
    photo.image.save(encoded, "JPEG", quality=75, comment=b"")
    url = "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
    return {"url": url, "width": photo.size[0], "height": photo.size[1]}


def write_page(path: Path, template: str, **fields: Any) -> None:
    """The whole page, or nothing. The template escapes its fields, so that users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals["split_at_phrases"] = split_at_phrases
    page = environment.get_template(template).render(fields)
    write_atomically(path, page.encode("utf-8", "xmlcharrefreplace"))
