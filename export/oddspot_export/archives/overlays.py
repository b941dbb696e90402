"""Save an overlay for each scored image."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from oddspot import FrameError, Result
from oddspot.archive import parallel_map
from oddspot.folders import OVERLAY_ENDING
from oddspot_export.files import check_not_input, check_output, clear_leftovers
from oddspot_export.pictures import overlay, save_png

MAX_SIDE, MIN_SIDE = 2048, 256  # fits a screen, and shows the boxes on a tiny frame

type Outcome = tuple[Path, Result | FrameError]


def with_overlays(outcomes: Iterable[Outcome], files: Sequence[Path], folder: Path) -> Iterator[Outcome]:
    """Pass `outcomes` through. Subfolders are kept, so that two images called `000.png` stay apart."""
    check_output(folder / f"x{OVERLAY_ENDING}", ".png")
    root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in files])

    targets = {path: folder / (os.path.relpath(path, root) + OVERLAY_ENDING) for path in files}
    earlier = [path for path in files if path.name.lower().endswith(OVERLAY_ENDING)]  # named one by one
    for target in targets.values() if earlier else ():
        check_not_input(target, earlier)
    for subfolder in {target.parent for target in targets.values()}:
        clear_leftovers(subfolder)

    def save(outcome: Outcome) -> Outcome:
        path, result = outcome
        if isinstance(result, Result):
            picture = overlay(path, result, min(MAX_SIDE, max(MIN_SIDE, *result.frame_size)))
            save_png(picture, targets[path], tidy=False)
        return outcome

    return parallel_map(save, outcomes)
