"""The Beer-Lambert target: I = I0 exp(-A), so A = -log(I / I0)."""

from functools import cache

import numpy as np
from scipy.spatial import KDTree

from oddspot.frames import Array
from oddspot_export.errors import TrainingError
from oddspot_export.preprocess.plan import Plan

# False-colour palettes as (transmission, red, green, blue) corners. The THz scanner's is "rainbow".
PALETTES = {
    "rainbow": ((0, 0, 0, 0), (0.2, 0, 0, 1), (0.4, 0, 1, 1), (0.6, 0, 1, 0), (0.8, 1, 1, 0), (1, 1, 0, 0)),
    "jet": ((0, 0, 0, 0.5), (0.125, 0, 0, 1), (0.375, 0, 1, 1), (0.625, 1, 1, 0), (0.875, 1, 0, 0), (1, 0.5, 0, 0)),
}
DARKEST = 1 / 256  # of I0: an opaque pixel's attenuation stays finite
_NEAR = 0.08  # mean distance from a palette, in RGB from 0 to 1, that interpolation can explain
_LEVELS = 64  # of each colour, in the lookup table
_SAMPLE = 16  # views that tell the palette
BRIGHTEST, PLATEAU = 0.99, 0.9  # a quantile that skips hot pixels, and the share of its level that is still open belt


def choose_palette(views: Array, wanted: str) -> str:
    """`wanted`, or for "auto" the palette that the [n, 3, h, w] views' colours lie on; "grey" if none."""
    if wanted not in ("auto", "grey", *PALETTES):
        raise TrainingError(f"unknown palette {wanted!r}: choose from auto, grey, {', '.join(PALETTES)}")
    if wanted != "auto":
        return wanted
    distances = {name: float(_lookup(name, views[:_SAMPLE])[1].mean()) for name in PALETTES}
    nearest = min(distances, key=lambda name: distances[name])
    coloured = np.ptp(views[:_SAMPLE], axis=1).mean() > _NEAR
    return nearest if coloured and distances[nearest] < _NEAR else "grey"


def intensity(views: Array, plan: Plan, palette: str) -> Array:
    """[n, 1, h, w]: the camera's own grey level, or the position on a palette from 0 to 1."""
    linear = views.astype(np.float32) if plan.gamma == 1 else np.maximum(views, 0, dtype=np.float32) ** (1 / plan.gamma)
    if palette != "grey":
        return _lookup(palette, linear)[0][:, None]
    low, high = plan.levels
    return np.asarray(low + (high - low) * linear.mean(1, keepdims=True))


def open_belt(intensities: Array) -> float:
    """I0: the middle of the brightest plateau. Its very top would be noise."""
    top = np.quantile(intensities, BRIGHTEST)
    return max(float(np.median(intensities[intensities >= min(PLATEAU * top, top)])), 1e-6)


def attenuation(intensities: Array, i0: float) -> Array:
    return np.asarray(-np.log(np.clip(intensities / np.float32(i0), DARKEST, 1)))


def _lookup(palette: str, views: Array) -> tuple[Array, Array]:
    """Each pixel's nearest position on the palette, and its distance from it."""
    cells = (np.clip(views, 0, 1) * (_LEVELS - 1)).round().astype(np.uint8).swapaxes(0, 1)
    positions, distances = _cube(palette)
    return positions[*cells], distances[*cells]


@cache
def _cube(palette: str) -> tuple[Array, Array]:
    knots, *corners = np.array(PALETTES[palette]).T
    positions = np.linspace(0, 1, 512, dtype=np.float32)
    curve = np.stack([np.interp(positions, knots, channel) for channel in corners], 1)
    colours, tree = np.moveaxis(np.indices([_LEVELS] * 3), 0, -1) / (_LEVELS - 1), KDTree(curve)
    distances, nearest = tree.query(colours)
    # Interpolating two of a palette's colours gives a duller one, which must not pass for its dark end.
    mixed = distances > _NEAR
    nearest[mixed] = tree.query(colours[mixed] / np.maximum(colours[mixed].max(1, keepdims=True), 1e-6))[1]
    return positions[nearest], distances
