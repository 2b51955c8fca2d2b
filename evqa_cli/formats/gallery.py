"""A gallery of results, least trustworthy first, as pages that hold their own photos."""

import math
from collections.abc import Sequence
from pathlib import Path

from evaluate_evqa.pages import thumbnails, write_page
from processing.marks_evqa import phrase_colours

from ..results import Result

RESULTS_A_PAGE = 500  # about 10 MB of photos: a browser opens it at once, and it can be mailed


def page_files(out: Path, count: int) -> list[Path]:
    return [out, *(out.with_stem(f"{out.stem}-{page}") for page in range(2, math.ceil(count / RESULTS_A_PAGE) + 1))]


def write_gallery(results: Sequence[Result], out: Path, title: str) -> str:
    ordered = sorted(results, key=lambda result: result.trust)
    files, without_photo = page_files(out, len(ordered)), 0
    for page, file in enumerate(files):
        shown = ordered[page * RESULTS_A_PAGE : (page + 1) * RESULTS_A_PAGE]
        photos = thumbnails(result.record.image for result in shown)
        without_photo += sum("problem" in photos[result.record.image] for result in shown)
        write_page(
            file,
            "gallery.html.jinja",
            title=title,
            total=len(ordered),
            unsupported=sum(bool(result.unsupported) for result in ordered),
            is_ordered=ordered[0].trust != ordered[-1].trust,
            cards=[(result, phrase_colours(result.record.evidence or [])) for result in shown],
            photos=photos,
            pages=[other.name for other in files],
            page=file.name,
        )
    account = f"{len(ordered):,} results" + (f", continued up to {files[-1].name}." if len(files) > 1 else ".")
    return account + (f" {without_photo:,} have no photo: see --images." if without_photo else "")
