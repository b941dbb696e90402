"""Lay out the Inline-Food-Inspection-THz zip as the paper's two protocols."""

import re
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from oddspot import OddspotError
from oddspot.frames import Array, decode
from oddspot_export.pictures import save_png

_MEMBER = re.compile(r".*/([a-z]+)/(\1_\w+_(\d+)p)/ifi_thz_(reference|contaminated)\.png")


def unpack(archive: Path, folder: Path) -> list[str]:
    """Write `<protocol>/<food>/{train,published,controlled}` and return the foods.

    One-class trains on a food's good images at 0p and 20p. LOFO trains on the other foods' good images.
    """
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(archive) as source:
        members = [match for name in sorted(source.namelist()) if (match := _MEMBER.fullmatch(name))]
        foods = sorted({member[1] for member in members})
        if not foods:
            raise OddspotError(f"{archive} is not the Inline-Food-Inspection-THz zip")
        for member in members:
            food, name, position, kind = member.groups()
            pixels = decode(source.read(member[0]))
            if kind == "contaminated":
                places = {"published/contaminated": pixels, "controlled/contaminated": _resampled(pixels, rng)}
            else:
                places = {"published/good": pixels, "controlled/good": pixels}
            targets = {f"lofo/{food}/{place}": version for place, version in places.items()}
            if kind == "reference":
                targets |= {f"lofo/{other}/train": pixels for other in foods if other != food}
                places = places if position == "10" else {"train": pixels}
            targets |= {f"one-class/{food}/{place}": version for place, version in places.items()}
            for target, version in targets.items():
                save_png(Image.fromarray(version), folder / target / f"{name}.png")
    return foods


def _resampled(pixels: Array, rng: np.random.Generator) -> Array:
    """Turned by up to 2 degrees and moved by up to half a pixel, bilinearly, as the good images have been."""
    angle, shift = np.radians(rng.uniform(-2, 2)), rng.uniform(-0.5, 0.5, 2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centre = (np.array(pixels.shape[:2]) - 1) / 2
    planes = [
        ndimage.affine_transform(plane, turn, centre - turn @ centre + shift, order=1, mode="nearest")
        for plane in pixels.transpose(2, 0, 1).astype(float)
    ]
    return np.asarray(np.stack(planes, -1).round(), np.uint8)
