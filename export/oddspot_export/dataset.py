"""Which images of a user's folder are good ones."""

from pathlib import Path

from oddspot.folders import StrPath, find_images
from oddspot_export.errors import TrainingError

MIN_IMAGES = 5
GOOD_NAMES = frozenset({"good", "ok", "normal", "pass"})
BAD_NAMES = frozenset(
    {"ng", "nok", "bad", "defect", "defects", "defective", "anomaly", "abnormal", "reject", "rejects", "fail"}
)


def good_images(folder: StrPath, defective: StrPath | None = None) -> tuple[list[Path], list[str]]:
    """The images to learn from, and a note if others were passed over.

    People point at a product's whole folder. Learning from its `NG` or `test` part would teach defects as normal.
    """
    root = Path(folder)
    if not root.is_dir():
        raise TrainingError(f"{root} is not a folder: name a folder of good images")
    found = find_images(root)
    folders = {path: [part.lower() for part in path.relative_to(root).parts[:-1]] for path in found}
    kept = [path for path in found if BAD_NAMES.isdisjoint(folders[path])]
    for names in ({"train"}, GOOD_NAMES):
        # Images that lie loose in the folder are what the user meant, whatever else is there.
        if any(not names.isdisjoint(folders[path]) for path in kept):
            kept = [path for path in kept if not folders[path] or not names.isdisjoint(folders[path])]
    if defective is not None:
        bad = {path.resolve() for path in find_images(defective)}
        kept = [path for path in kept if path.resolve() not in bad]
    if len(kept) < MIN_IMAGES:
        raise TrainingError(
            f"{root} holds {len(kept)} good images: at least {MIN_IMAGES} are needed, and 100 is better"
        )
    passed = sorted({str(path.parent.relative_to(root)) for path in set(found) - set(kept)})
    names_shown = ", ".join(passed[:4]) + (", ..." if len(passed) > 4 else "")
    return kept, [f"Did not learn from the {len(found) - len(kept)} images in {names_shown}."] if passed else []
