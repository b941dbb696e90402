"""The region file, and the command line's flags, which take the same values. `docs/frames.md` has the syntax."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from oddspot.errors import brief
from oddspot.folders import StrPath
from oddspot.metadata import Box, Region
from oddspot_export.errors import LayoutError
from oddspot_export.preprocess.layout import Layout, Ring

MAX_BYTES = 1 << 20  # far more than the most regions take
_QUOTES = "\"'\u201c\u201d\u2018\u2019"
_SWITCHES = dict.fromkeys(("yes", "true", "on", "1"), True) | dict.fromkeys(("no", "false", "off", "0"), False)


def read_layout(path: StrPath | None = None, regions: Sequence[str] = (), **settings: str) -> Layout:
    """The layout in a region file. `settings`, written as in the file, override it, and `regions` add to it."""
    values: dict[str, Any] = {} if path is None else _read(Path(path))
    boxes: list[Region] = values.pop("regions", [])
    for text in regions:
        name, _, numbers = text.rpartition("=")
        boxes.append(_region(name, numbers, len(boxes)))
    values |= {key: _setting(key, text) for key, text in settings.items()}
    return Layout(tuple(boxes), **values)


def parse(text: str) -> dict[str, Any]:
    """`Layout`'s arguments from the text of a region file."""
    values: dict[str, Any] = {"regions": []}
    for number, raw in enumerate(text.splitlines(), 1):
        # Invisible characters come along when text is pasted from mail or a web page.
        line = "".join(char for char in raw if unicodedata.category(char) != "Cf")
        line = re.split(r"(?:^|\s)#", line)[0].strip()
        if not line:
            continue
        try:
            left, *right = (part.strip() for part in re.split("[=:]", line, maxsplit=1))
            if not left or not right:
                raise LayoutError(f"expected a setting such as 'grid = 2x5', not {line[:60]!r}")
            word, *name = left.split(maxsplit=1)
            key = left.lower().replace("binarize", "binarise")
            if word.lower() == "region":
                values["regions"].append(_region("".join(name), right[0], len(values["regions"])))
            elif key in values.keys() & _SETTINGS.keys():
                raise LayoutError(f"{key} is set twice")
            else:
                values[key] = _setting(key, right[0])
        except LayoutError as error:
            raise LayoutError(f"line {number}: {error}") from None
    return values


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise LayoutError(f"it is over the limit of {MAX_BYTES >> 20} MiB for a region file")
        values = parse(data.decode(json.detect_encoding(data)))  # Notepad's UTF-8 and UTF-16
    except UnicodeError as error:
        raise LayoutError(f"{path} is not Unicode text: save it as UTF-8") from error
    except (OSError, LayoutError) as error:
        raise LayoutError(f"{path}: {brief(error)}") from error
    if values == {"regions": []}:
        raise LayoutError(f"{path} holds no settings")
    if "mask" in values:
        values["mask"] = path.parent / values["mask"].replace("\\", "/")
    return values


def _region(name: str, text: str, before: int) -> Region:
    name = unicodedata.normalize("NFC", " ".join(name.strip().strip(_QUOTES).split())) or str(before + 1)
    return Region(name, Box(*map(int, _numbers(text, "x, y, width, height"))))


def _setting(key: str, text: str) -> Any:
    if key not in _SETTINGS:
        raise LayoutError(f"unknown setting {key[:60]!r}: the settings are region, {', '.join(_SETTINGS)}")
    try:
        return _SETTINGS[key](text.strip().strip(_QUOTES).strip())
    except LayoutError as error:
        raise LayoutError(f"{key}: {error}") from None


def _numbers(text: str, meaning: str, whole: bool = True) -> list[float]:
    parts = re.split(r"\s*[,;x\u00d7]\s*|\s+", _plain(text).strip("()[],; "))
    # No leading zeros: "1,024" must not pass for two numbers.
    number = r"(0|[1-9][0-9]{0,8})" + ("" if whole else r"(\.[0-9]{1,2})?")
    if len(parts) != len(meaning.split(",")) or not all(re.fullmatch(number, part) for part in parts):
        kind = "whole numbers" if whole else "numbers"
        raise LayoutError(f"expected {meaning} as {kind} with no thousands separators, not {text.strip()[:60]!r}")
    return [float(part) for part in parts]


def _decimal(text: str) -> float:
    match = re.fullmatch(r"([0-9]{0,3}[.,]?[0-9]{1,9})\s*(%?)", _plain(text))
    if not match:
        raise LayoutError(f"expected a number, not {text[:60]!r}")
    return float(match[1].replace(",", ".")) / (100 if match[2] else 1)


def _switch(text: str) -> bool:
    if _plain(text) not in _SWITCHES:
        raise LayoutError(f"expected yes or no, not {text[:60]!r}")
    return _SWITCHES[_plain(text)]


def _plain(text: str) -> str:
    """Without case, full-width digits or no-break spaces."""
    return unicodedata.normalize("NFKC", text).lower().strip()


_SETTINGS: dict[str, Callable[[str], Any]] = {
    "grid": lambda text: tuple(map(int, _numbers(text, "rows, columns"))),
    "mask": str,
    "ring": lambda text: Ring(*_numbers(text, "x, y, inner radius, outer radius", whole=False)),
    "tile": lambda text: int(_numbers(text, "a side in pixels")[0]),
    "overlap": _decimal,
    "locate": _switch,
    "range": lambda text: tuple(_numbers(text, "low, high")),
    "gamma": _decimal,
    "denoise": _decimal,
    "binarise": _switch,
}
