"""How long work reports on itself."""

from collections.abc import Callable, Iterable, Iterator

type Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The default `Progress`."""


def track[T](items: Iterable[T], stage: str, total: int, progress: Progress) -> Iterator[T]:
    """Pass `items` through, reporting each."""
    progress(stage, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        progress(stage, done, total)
