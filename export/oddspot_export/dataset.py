"""Which images of a user's folders are good ones."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from oddspot.folders import StrPath, find_images
from oddspot.frames import Frame
from oddspot_export.errors import TrainingError
from oddspot_export.shots import Shot, as_shots

type Images = StrPath | Iterable[Frame]
"""A folder, several folders, or frames in memory."""

MIN_IMAGES = 5  # one for the challenge, and enough left for each fold of a cross-validation to fit on three
GOOD_NAMES = frozenset({"good", "ok", "normal", "pass"})
BAD_NAMES = frozenset(
    {"ng", "nok", "bad", "defect", "defects", "defective", "anomaly", "abnormal", "reject", "rejects", "fail"}
)


@dataclass(frozen=True)
class GoodImages:
    shots: Sequence[Shot] = ()
    folders: Sequence[Path] = ()
    notes: tuple[str, ...] = ()


def good_images(images: Images, defective: Iterable[Shot] = (), accepted: Iterable[Shot] = ()) -> GoodImages:
    """The images to learn from, and a note on any passed over. None of them is `defective` or `accepted`."""
    folders, frames = _folders_and_frames(images)
    bad, apart = ({s.label.resolve() for s in shots if isinstance(s.label, Path)} for shots in (defective, accepted))
    if bad & apart:
        raise TrainingError(f"{some_of(sorted(bad & apart))} is both defective and accepted: keep those folders apart")
    notes: list[str] = []
    roots: dict[Path, Path] = {}
    for root in folders:
        if not root.is_dir():
            raise TrainingError(f"{root} is not a folder: name a folder of good images")
        found = [path for path in find_images(root) if not apart or path.resolve() not in apart]
        kept = [path for path in _named_good(found, root) if not bad or path.resolve() not in bad]
        roots |= dict.fromkeys(kept, root)
        if passed := sorted({str(path.parent.relative_to(root)) for path in set(found) - set(kept)}):
            notes.append(f"Did not learn from the {len(found) - len(kept)} images in {some_of(passed)}.")
    shots = [Shot(path, path, root) for path, root in roots.items()] + as_shots(frames)
    if len(shots) < MIN_IMAGES:
        holds = "there are" if frames or not folders else f"{some_of(folders)} holds"
        raise TrainingError(f"{holds} {len(shots)} good images: at least {MIN_IMAGES} are needed, and 100 is better")
    return GoodImages(shots, folders, tuple(notes))


def all_images(images: Images) -> list[Shot]:
    """Every one, whatever its folder is called."""
    folders, frames = _folders_and_frames(images)
    return as_shots([*frames, *find_images(folders)])


def _folders_and_frames(images: Images) -> tuple[list[Path], list[Frame]]:
    given = [images] if isinstance(images, str | os.PathLike) else list(images)
    folders = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
    return folders, [each for each in given if not isinstance(each, str | os.PathLike)]


def some_of(names: Iterable[object], limit: int = 4) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def _named_good(found: list[Path], root: Path) -> list[Path]:
    """People point at a product's whole folder. Its `NG` or `test` part is passed over; screening judges the rest."""
    folders = {path: [part.lower() for part in path.relative_to(root).parts[:-1]] for path in found}
    kept = [path for path in found if BAD_NAMES.isdisjoint(folders[path])]
    for names in ({"train"}, GOOD_NAMES):
        # Images that lie loose in the folder are what the user meant, whatever else is there.
        if any(not names.isdisjoint(folders[path]) for path in kept):
            kept = [path for path in kept if not folders[path] or not names.isdisjoint(folders[path])]
    return kept
