"""Visual rationales from text rationales and COCO-format annotations: a reconstruction of VQA-E-Syn."""

from .building import Synthesis, caption_records, synthesize
from .captions import pick_caption
from .coco import AnnotatedObject, CocoFile, CocoPhoto
from .grounding import evidence_for
from .writing import write_records

__all__ = [
    "AnnotatedObject",
    "CocoFile",
    "CocoPhoto",
    "Synthesis",
    "caption_records",
    "evidence_for",
    "pick_caption",
    "synthesize",
    "write_records",
]
