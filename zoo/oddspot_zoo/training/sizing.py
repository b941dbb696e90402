"""Choose the network's input size and tiles for the smallest defect that must be caught."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from oddspot.metadata import Challenge
from oddspot_export.detector.candidate import Candidate
from oddspot_export.errors import LayoutError, TrainingError
from oddspot_export.preprocess.layout import MAX_VIEWS, Layout
from oddspot_export.preprocess.plan import Plan
from oddspot_export.preprocess.survey import survey
from oddspot_export.shots import Shot
from oddspot_zoo.recipes.interface import Fitted, Recipe
from oddspot_zoo.training.lessons import Selection

# A scale is the frame's pixels to one of the network's.
FIRST_GUESS = 4  # the network's pixels across a spot that it catches, on most products
FINEST = 0.5  # enlarging the frame further shows nothing new
LEAST_STEP, MOST_STEP = 1.4, 2.0  # from one attempt's scale to the next
ATTEMPTS = 3
MAX_WHOLE_SIDE = 352  # one view knows where things belong, which tiles do not; but a larger one takes too much memory
TILE_SIDE = 256  # in the network's pixels


class Attempt(NamedTuple):
    candidate: Candidate
    fitted: Fitted
    selection: Selection


def check_request(defect: int, layout: Layout, options: Mapping[str, Any]) -> None:
    if not isinstance(defect, int) or defect < 1:
        raise TrainingError(f"the smallest defect is a whole number of pixels, 1 or more, not {defect}")
    if layout.tile or layout.overlap is not None or "side" in options:
        raise TrainingError("smallest-defect chooses side, tile and overlap itself: leave those out")


def sized_for(
    defect: int, shots: Sequence[Shot], recipe: Recipe, layout: Layout, attempt: Callable[[Recipe, Layout], Attempt]
) -> Attempt:
    """Train ever finer, until the challenge shows that spots of `defect` pixels are caught, at the edge too."""
    plain = survey(shots, layout, recipe.view_size).coarsest
    if defect > (shortest := min(plain.windows[0].width, plain.windows[0].height)):
        raise TrainingError(
            f"a defect of {defect} pixels is larger than the inspected area, which is {shortest} across"
        )
    scale, seen = min(_scale_of(plain), max(FINEST, defect / FIRST_GUESS)), []
    for _ in range(ATTEMPTS):
        try:
            made = attempt(*_at_scale(scale, plain, recipe, layout))
        except LayoutError:  # the layout itself was sound, so its tiles are too many
            raise TrainingError(
                f"looking for defects of {defect} pixels would take over {MAX_VIEWS} tiles of these frames: inspect "
                "only what matters, with regions, or ask for a larger defect"
            ) from None
        found = cast(Challenge, made.candidate.blueprint.challenge)
        seen.append(max(found.spot or math.inf, found.edge_spot or math.inf))
        if seen[-1] <= defect:
            return made._replace(candidate=_with_choice(made.candidate, defect))
        if scale <= FINEST:
            break
        scale = max(FINEST, scale / min(max(seen[-1] / defect, LEAST_STEP), MOST_STEP))
    best = f"the best saw them from {min(seen)} pixels" if min(seen) < math.inf else "none saw spots reliably"
    raise TrainingError(
        f"no model caught 9 of 10 drawn spots of {defect} pixels, so nothing was written: {best}. Good parts show "
        "marks of that size too. Add good images, mask what varies, use a finer camera, or ask for a larger defect"
    )


def _scale_of(plan: Plan) -> float:
    return math.sqrt(plan.windows[0].width * plan.windows[0].height / math.prod(plan.view))


def _at_scale(scale: float, plain: Plan, recipe: Recipe, layout: Layout) -> tuple[Recipe, Layout]:
    if scale >= _scale_of(plain):
        return recipe, layout
    side = math.ceil(math.sqrt(plain.windows[0].width * plain.windows[0].height) / scale)
    if side <= MAX_WHOLE_SIDE:
        return _with_side(recipe, side), layout
    return _with_side(recipe, TILE_SIDE), replace(layout, tile=round(TILE_SIDE * scale))


def _with_side(recipe: Any, side: int) -> Recipe:
    return cast(Recipe, replace(recipe, side=side))


def _with_choice(candidate: Candidate, defect: int) -> Candidate:
    blueprint, plan = candidate.blueprint, candidate.blueprint.plan
    window = plan.coarsest.windows[0]
    note = (
        f"For defects of {defect} pixels, the network sees {plan.views}, each from "
        f"{window.width}x{window.height} of the frame."
    )
    blueprint = replace(blueprint, settings=blueprint.settings | {"smallest_defect": defect})
    return replace(candidate, blueprint=blueprint, notes=(*candidate.notes, note))
