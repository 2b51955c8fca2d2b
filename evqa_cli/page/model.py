"""The page's pipeline: loaded once, used by one request at a time, and readied while the user types."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from processing.images_evqa import Photo


class SharedModel:
    def __init__(self, load: Callable[[], Any]) -> None:
        self._pipeline = cache(load)
        self._lock = threading.Lock()  # also so that two first calls load one model
        self._expected: deque[Photo | str] = deque(maxlen=1)  # an earlier photo has left the screen

    @contextmanager
    def in_turn(self) -> Iterator[Any]:
        with self._lock:
            yield self._pipeline()

    def expect(self, photo: Photo | str) -> None:
        """Name the photo that the next question is likely to be about."""
        self._expected.append(photo)

    def get_ready(self) -> None:
        """Load the model and encode the expected photo. If that fails, a question tries again and shows the cause."""
        with suppress(Exception), self.in_turn() as explain:
            if self._expected:
                explain.prepare(self._expected.pop())
