"""A frame to learn from, whether it lies on disk or in memory. Every step of training takes these."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oddspot.detector import pixels_for
from oddspot.errors import FrameError
from oddspot.frames import Array, Frame, FrameSpec, decode, opened


@dataclass(frozen=True, eq=False)
class Shot:
    """It is decoded whenever it is needed, so a folder is never in memory as a whole."""

    frame: Frame = field(repr=False)
    label: Path | int
    """Its file, or its place among the frames that the caller passed."""
    root: Path = Path()
    """The folder that the user named."""

    def __str__(self) -> str:
        return str(self.label) if isinstance(self.label, Path) else f"frame {self.label}"

    @property
    def folder(self) -> Path:
        return self.label.parent if isinstance(self.label, Path) else self.root

    def size(self) -> tuple[int, int]:
        """Height and width, with no pixel of a file decoded."""
        if isinstance(self.frame, np.ndarray):
            return FrameSpec.of(self.decoded()).shape[:2]
        with self._named(), opened(self.frame) as image:
            return image.height, image.width

    def decoded(self) -> Array:
        with self._named():
            return decode(self.frame)

    def pixels(self, spec: FrameSpec) -> Array:
        """As a model of `spec` frames takes it."""
        with self._named():
            return pixels_for(spec, self.frame)[0]

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except FrameError as error:
            if isinstance(self.label, Path):  # the message has the path already
                raise
            raise FrameError(f"{self}: {error}") from None


def as_shots(frames: Iterable[Frame]) -> list[Shot]:
    return [Shot(frame, frame if isinstance(frame, Path) else number) for number, frame in enumerate(frames)]


def evenly[T](items: Sequence[T], count: int) -> list[T]:
    """At most `count` evenly spaced items."""
    count = min(len(items), count)
    return [items[index * len(items) // count] for index in range(count)]
