"""Read a labelled test folder: the MVTec layout, or plain `OK` and `NG` folders."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oddspot import FrameError, OddspotError
from oddspot.archive import parallel_map
from oddspot.folders import StrPath, find_images, walk
from oddspot.frames import Frame, decode
from oddspot_export.dataset import BAD_NAMES, GOOD_NAMES, good_images

GOOD = "good"
MASKS = "ground_truth"


@dataclass(frozen=True)
class Labelled:
    path: Path
    kind: str
    """"good", or the kind of defect."""
    mask: Path | None = None


def read_test_set(folder: StrPath) -> list[Labelled]:
    """The images of a product's folder, or of its `test` folder, labelled by the folders that they lie in.

    A folder that holds only loose images, or that is itself named good, is all good.
    """
    root = Path(folder)
    if not root.is_dir():
        raise OddspotError(f"{root} is not a folder: name a folder with good (or OK) and defective subfolders")
    root = _child(root, "test") or root
    truth = _child(root, MASKS) or _child(root.resolve().parent, MASKS)
    masks = {(path.parent.name, path.stem.removesuffix("_mask")): path for path in (walk(truth) if truth else ())}
    found = {path: path.relative_to(root).parts[:-1] for path in find_images(root)}
    name, labelled = root.resolve().name.lower(), any(found.values())
    if name not in BAD_NAMES and (not labelled or name in GOOD_NAMES):
        return [Labelled(path, _kind((GOOD, *folders))) for path, folders in found.items()]
    images = []
    for path, folders in found.items():
        if not folders:
            raise OddspotError(f"{path} has no label: move it into a good (or OK) folder, or a folder for its defect")
        if folders[0].lower() not in (MASKS, "train"):
            kind = _kind(folders)
            images.append(Labelled(path, kind, None if kind == GOOD else masks.get((path.parent.name, path.stem))))
    if all(image.kind != GOOD for image in images):
        raise OddspotError(
            f"{root} has no good images: put them in a folder named {', '.join(sorted(GOOD_NAMES))} (in any case), "
            "and defective ones in other folders"
        )
    return images


def seen_in_training(paths: Sequence[Path], training: StrPath) -> list[Path]:
    """Those of `paths` whose pixels are also a training image's, under whatever name or lossless format."""
    known = set(parallel_map(_digest, (shot.frame for shot in good_images(training).shots))) - {None}
    return [path for path, digest in zip(paths, parallel_map(_digest, paths), strict=True) if digest in known]


def _kind(folders: Sequence[str]) -> str:
    lower = [name.lower() for name in folders]
    if BAD_NAMES.isdisjoint(lower) and not GOOD_NAMES.isdisjoint(lower):
        return GOOD
    # NG/crack is a crack.
    below = next((depth + 1 for depth, name in enumerate(lower[:-1]) if name in BAD_NAMES), 0)
    return "/".join(folders) if lower[below] in GOOD_NAMES else folders[below]


def _child(folder: Path, name: str) -> Path | None:
    return next((path for path in folder.glob("*") if path.name.lower() == name and path.is_dir()), None)


def _digest(frame: Frame) -> bytes | None:
    try:
        return hashlib.sha256(decode(frame).tobytes()).digest()
    except FrameError:
        return None
