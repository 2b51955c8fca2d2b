"""A folder of photos, with a file of questions to ask of each."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .files import Row, read_text
from .photos import PHOTO_SUFFIXES

NOTE_SUFFIXES = (".txt", ".md", ".csv", ".json", ".jsonl")  # nobody expects these to be asked about


def folder_rows(folder: Path, questions_file: Path, notes: list[str]) -> Iterator[Row]:
    """`notes` gains a line about the files that are left out."""
    questions = dict.fromkeys(line.strip() for line in read_text(questions_file).split("\n") if line.strip())
    if not questions:
        raise ValueError(f"{questions_file}: holds no questions; write one on each line")
    files = list(_files(folder))
    photos = sorted(file.as_posix() for file in files if file.suffix.casefold() in PHOTO_SUFFIXES)
    if not photos:
        raise ValueError(f"{folder}: holds no photos ({', '.join(PHOTO_SUFFIXES)})")
    suffixes = Counter(file.suffix.casefold() or "without a suffix" for file in files)
    known = PHOTO_SUFFIXES + NOTE_SUFFIXES
    if others := [f"{count:,} {suffix}" for suffix, count in suffixes.most_common() if suffix not in known]:
        notes.append(f"files not read as photos: {', '.join(others[:10])}")
    return ((photo, {"image": photo, "question": question}) for photo in photos for question in questions)


def _files(folder: Path) -> Iterator[Path]:
    """Relative to `folder`, through links. Hidden files are editors' thumbnails, and macOS's "._photo.jpg" notes."""

    def refuse(error: OSError) -> None:
        raise error

    root = folder.resolve()
    entered = [root]
    for parent, subfolders, names in os.walk(folder, onerror=refuse, followlinks=True):
        visible = sorted(name for name in subfolders if not name.startswith("."))
        subfolders.clear()
        for name in visible:
            if (path := Path(parent, name)).is_symlink():
                target = path.resolve()
                if root.is_relative_to(target) or any(map(target.is_relative_to, entered)):
                    continue  # it leads in a circle, or its photos are listed already
                entered.append(target)
            subfolders.append(name)
        yield from (Path(parent, name).relative_to(folder) for name in names if not name.startswith("."))
