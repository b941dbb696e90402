"""Settle a `Layout` into a `Plan` by looking at some of the training frames."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from oddspot.archive import parallel_map
from oddspot.frames import Array, FrameSpec, Sizes, conform, resize
from oddspot.metadata import Box
from oddspot_export.dataset import MIN_IMAGES
from oddspot_export.errors import LayoutError
from oddspot_export.preprocess.belt import debris_level
from oddspot_export.preprocess.camera import colour_and_depth, frame_size
from oddspot_export.preprocess.cutter import workers_for
from oddspot_export.preprocess.grouping import group_regions
from oddspot_export.preprocess.layout import Layout
from oddspot_export.preprocess.mask import check_mask, read_mask
from oddspot_export.preprocess.plan import Group, Plan, Pose, pack_mask
from oddspot_export.preprocess.pose import choose_pose
from oddspot_export.preprocess.tally import choose_tally
from oddspot_export.preprocess.windows import windows_for
from oddspot_export.shots import Shot, evenly

SAMPLE_FRAMES, SAMPLE_PIXELS = 48, 100_000_000  # enough to see how a part lies, and decoded in about a second
SKETCH_SIDE = 512  # large frames are surveyed on a sample of their pixels, at least this many squared
# For the range of a 16-bit camera.
LEVELS_SIDE = 256  # likewise
STUCK = 0.001  # the share of dead and of hot pixels that is looked past
MIN_LEVELS = 64  # or the noise of a flat frame would be stretched to full contrast

type ViewSize = Callable[[int, int], tuple[int, int]]
"""A network's input height and width for a window's."""


def survey(shots: Sequence[Shot], layout: Layout, view_size: ViewSize) -> Plan:
    if layout.overlap is not None and not layout.tile:
        raise LayoutError("overlap would have no effect here: it is that of tiles, so set their side with tile")
    height, width, sizes = frame_size(shots)
    if layout.tile and not (layout.regions or layout.ring or layout.locate):
        windows_for(layout, height, width)  # too many tiles are refused before a pixel is decoded
    stride = max(1, math.isqrt(height * width) // SKETCH_SIDE)
    spec, sketches = _sketch(shots, height, width, sizes, stride)
    ignored = None if layout.mask is None else read_mask(layout.mask, spec)
    if (ring := layout.ring) and min(ring.x, ring.y, spec.width - ring.x, spec.height - ring.y) < ring.outer - 1:
        raise LayoutError(f"the ring reaches outside the {spec.width}x{spec.height} frame")
    plan = Plan(
        spec,
        view=(0, 0),
        levels=_levels(sketches, spec, layout),
        windows=(),
        mask=None if ignored is None else pack_mask(ignored),
        ring=layout.ring,
        gamma=layout.gamma,
        denoise=layout.denoise,
        binarise=layout.binarise,
        clip=layout.range is not None,
    )

    sketched = replace(plan, frame=FrameSpec.of(sketches[0]), mask=None)
    if ignored is not None:
        ignored = resize(ignored[..., None] * np.uint8(255), *sketched.frame.shape[:2])[..., 0] > 127
        check_mask(ignored, sketches, sketched, layout)
        sketched = replace(sketched, mask=pack_mask(ignored))
    if sizes and layout.locate is None:  # stretching gives the part another shape in every frame
        layout = replace(layout, locate=False)
    plan = replace(plan, pose=_pose(sketches, sketched, layout, stride))
    if not (plan.pose or plan.ring or layout.regions or layout.grid or sizes):
        plan = replace(plan, tally=choose_tally(sketches, sketched, tiled=bool(layout.tile)))
    return _with_windows(plan, shots, layout, view_size)


def _with_windows(plan: Plan, shots: Sequence[Shot], layout: Layout, view_size: ViewSize) -> Plan:
    windows, segments = windows_for(layout, *plan.canvas)
    groups: list[Group] = []
    if len(layout.regions) > 1:
        own = [windows_for(replace(layout, regions=(region,)), *plan.canvas)[0] for region in layout.regions]
        boxes = [region.box for region in layout.regions if region.box]
        members = group_regions(shots, plan, boxes, [each[0] for each in own])
        windows, segments = windows_for(layout, *plan.canvas, list(chain(*members)))
        for some in members if len(members) > 1 else ():
            first = own[some[0]][0]
            groups.append(Group(sum(len(own[region]) for region in some), view_size(first.height, first.width)))
    view = view_size(windows[0].height, windows[0].width)
    return replace(plan, windows=windows, segments=segments, view=view, groups=tuple(groups))


def _sketch(
    shots: Sequence[Shot], height: int, width: int, sizes: Sizes | None, stride: int
) -> tuple[FrameSpec, list[Array]]:
    """The camera's frame, and every `stride`th pixel of some frames."""
    sample = evenly(shots, min(SAMPLE_FRAMES, max(MIN_IMAGES, SAMPLE_PIXELS // (height * width))))

    def thinned(shot: Shot) -> tuple[FrameSpec, Array]:
        pixels = shot.decoded()
        return FrameSpec.of(pixels), pixels[stride // 2 :: stride, stride // 2 :: stride].copy()

    deepest = FrameSpec(height, width, 3, "uint16")  # depth and colour are not known yet
    specs, sketches = zip(*parallel_map(thinned, sample, workers_for(deepest)), strict=True)
    spec = FrameSpec(height, width, *colour_and_depth(specs, sample), sizes)
    small = FrameSpec(max(1, height // stride), max(1, width // stride), spec.channels, spec.dtype)
    return spec, [
        conform(pixels if own == spec else shot.pixels(spec), small)
        for own, pixels, shot in zip(specs, sketches, sample, strict=True)
    ]


def _pose(sketches: Sequence[Array], sketched: Plan, layout: Layout, stride: int) -> Pose | None:
    """How to follow the part, in the pixels of the full frame."""
    fixed = layout.ring or layout.regions or layout.grid or layout.tile or layout.mask
    may_follow = not fixed if layout.locate is None else layout.locate
    pose = choose_pose(sketches, sketched, wanted=bool(layout.locate)) if may_follow else None
    if pose is None:
        return None
    box = Box(*(stride * length for length in pose.box))
    return pose._replace(box=box, debris=debris_level(sketches, sketched, pose))


def _levels(frames: Sequence[Array], spec: FrameSpec, layout: Layout) -> tuple[float, float]:
    if layout.range:
        if layout.range[0] >= np.iinfo(spec.dtype).max:
            raise LayoutError(f"the range starts at {layout.range[0]:g}, above every level of {spec} frames")
        return float(layout.range[0]), float(layout.range[1])
    if spec.dtype == "uint8":
        return 0.0, 255.0
    # Deep cameras fill only part of their 16 bits. Levels outside the range are kept.
    stride = max(1, math.isqrt(frames[0].shape[0] * frames[0].shape[1]) // LEVELS_SIDE)
    low, high = np.quantile([frame[::stride, ::stride] for frame in frames], [STUCK, 1 - STUCK])
    return float(low), float(max(high, low + MIN_LEVELS))
