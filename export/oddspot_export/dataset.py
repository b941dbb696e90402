"""Which images of a user's folder are good ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from oddspot.folders import StrPath, as_paths, find_images
from oddspot_export.errors import TrainingError

MIN_IMAGES = 5
GOOD_NAMES = frozenset({"good", "ok", "normal", "pass"})
BAD_NAMES = frozenset(
    {"ng", "nok", "bad", "defect", "defects", "defective", "anomaly", "abnormal", "reject", "rejects", "fail"}
)


@dataclass(frozen=True)
class GoodImages:
    roots: dict[Path, Path]
    """For each image, in order, the folder that the user named."""
    notes: list[str]

    @property
    def paths(self) -> list[Path]:
        return list(self.roots)


def good_images(folders: StrPath | Iterable[StrPath], defective: StrPath | None = None) -> GoodImages:
    """The images to learn from, and a note if others were passed over."""
    bad = set() if defective is None else {path.resolve() for path in find_images(defective)}
    named, notes = as_paths(folders), []
    roots: dict[Path, Path] = {}
    for root in named:
        if not root.is_dir():
            raise TrainingError(f"{root} is not a folder: name a folder of good images")
        found = find_images(root)
        kept = [path for path in _named_good(found, root) if not bad or path.resolve() not in bad]
        roots |= dict.fromkeys(kept, root)
        if passed := sorted({str(path.parent.relative_to(root)) for path in set(found) - set(kept)}):
            notes.append(f"Did not learn from the {len(found) - len(kept)} images in {some_of(passed)}.")
    if len(roots) < MIN_IMAGES:
        raise TrainingError(
            f"{some_of(named)} holds {len(roots)} good images: at least {MIN_IMAGES} are needed, and 100 is better"
        )
    return GoodImages(roots, notes)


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
