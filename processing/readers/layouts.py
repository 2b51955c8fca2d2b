"""Choosing the function that converts a layout's rows, with the companion files that it needs."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..records import Record
from . import published
from .columns import Columns
from .files import read_json_object
from .gqa_rex import gqa_rex
from .own_layout import own_record

LAYOUTS = ("evqa", "chat", *published.PUBLISHED)
# For each option: the questions file's official name, the companion's, and where it is published.
COMPANIONS = {
    "annotations": (r"v2_OpenEnded_mscoco_(train|val)2014_", "v2_mscoco_{}2014_annotations.json", "visualqa.org"),
    "explanations": (r"(train|val)_", "processed_explanation_{}.json", "the GQA-REX release"),
    "scene_graphs": (r"(train|val)_", "{}_sceneGraphs.json", "GQA's download page"),
}
Converter = Callable[[dict[str, Any]], Record]


def converter(layout: str, source: Path, references: bool, columns: Columns, given: dict[str, Path]) -> Converter:
    needed = {"vqa-v2": {"annotations"}, "gqa-rex": {"explanations", "scene_graphs"}}.get(layout, set())
    if unused := given.keys() - needed:
        raise ValueError(f"{source}: has the {layout} layout, which takes no --{min(unused).replace('_', '-')}")
    if layout == "evqa":
        return partial(own_record, references=references, columns=columns)
    if layout == "chat":  # its turns come as rows with our own names
        return partial(own_record, references=references, columns=Columns())
    if layout == "vqa-v2":
        path = _companion("annotations", source, given) if references else None
        return partial(
            published.vqa_v2, references=references, annotations=published.read_vqa_annotations(path) if path else None
        )
    if layout == "gqa-rex":
        explanations, scene_graphs = {}, {}
        if references and (path := _companion("explanations", source, given)):
            if not (graphs_path := _companion("scene_graphs", source, given)):
                raise ValueError(f"{source}: its explanations need --scene-graphs, from GQA's download page")
            explanations = read_json_object(path, "GQA-REX explanations")
            scene_graphs = read_json_object(graphs_path, "GQA scene graphs")
        return partial(gqa_rex, references=references, explanations=explanations, scene_graphs=scene_graphs)
    convert = {
        "vqa-e": published.vqa_e,
        "vqa-x": published.vqa_x,
        "e-vil": published.e_vil,
        "a-okvqa": published.a_okvqa,
    }
    return partial(convert[layout], references=references)


def _companion(option: str, source: Path, given: dict[str, Path]) -> Path | None:
    """The file given, or the official one beside `source`. None where the name shows no annotated split."""
    if option in given:
        return given[option]
    pattern, name, origin = COMPANIONS[option]
    if not (split := re.match(pattern, source.name)):
        return None
    path = source.with_name(name.format(split[1]))
    if not path.is_file():
        flag = "--" + option.replace("_", "-")
        raise FileNotFoundError(f"{source}: needs {path.name}, from {origin}; put it beside this file, or give {flag}")
    return path
