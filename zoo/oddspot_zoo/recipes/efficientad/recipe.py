"""The `efficientad` and `efficientad-adm` recipes."""

import io
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oddspot.folders import StrPath, find_images
from oddspot.frames import Array
from oddspot_export.convert.sources import open_source
from oddspot_export.detector.network import Network
from oddspot_export.errors import TrainingError
from oddspot_export.files import check_output
from oddspot_export.preprocess.plan import Plan, fit_area
from oddspot_export.quiet import quiet
from oddspot_zoo.backbones.backbone import PIXELS
from oddspot_zoo.backbones.embedder import Embedder
from oddspot_zoo.backbones.features import Feature, Features
from oddspot_zoo.catalogue.index import SHELF
from oddspot_zoo.catalogue.pulling import pull
from oddspot_zoo.recipes.efficientad import adm, attenuation
from oddspot_zoo.recipes.efficientad.fitting import Lesson, fit
from oddspot_zoo.recipes.efficientad.model import Networks, normalise
from oddspot_zoo.recipes.efficientad.resuming import check_steps
from oddspot_zoo.recipes.efficientad.teacher import Teacher, load_teacher
from oddspot_zoo.recipes.interface import Credit, Job, Needs, Samples, check_side

VIEWS = Feature("views", (PIXELS,), stride=1)
TEACHER = "pdn-cpu"
SIDE, PUBLISHED_SIDE = 160, 256
SIDE_STEP = 16  # the autoencoder halves a view four times before any rounding
TINY = 64  # in a frame under this, a defect is a pixel or two, and must be enlarged to fill the teacher's patches
EPOCHS, FEWEST_STEPS, MOST_STEPS = 6, 500, 1500  # by default: one to two minutes on a CPU


@dataclass(frozen=True)
class EfficientAd:
    side: int | None = None
    steps: int | None = None
    size: str | None = None
    teacher: StrPath | None = None
    photos: StrPath | None = None

    name = "efficientad"
    needs = Needs(folds=1)
    backbone = None
    features = (VIEWS,)

    def __post_init__(self) -> None:
        if self.steps is not None:
            check_steps(self.steps)
        if self.side is not None:
            check_side(self.side)
        if self.size not in (None, self.loaded.size):
            raise TrainingError(
                f"the teacher's size is {self.loaded.size}, not {self.size}: name a published teacher with --teacher, "
                f"or make one with `oddspot distil --size {self.size}`"
            )
        if self.photos:
            find_images(self.photos)  # an empty folder is refused before the long work

    @cached_property
    def loaded(self) -> Teacher:
        return load_teacher(pull(TEACHER, source=SHELF) if self.teacher is None else Path(self.teacher))

    @property
    def credit(self) -> Credit:
        return Credit(f"teacher {self.loaded.origin}", f"teacher: {self.loaded.licence}")

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        usual = SIDE if self.loaded.size == "cpu" and height * width >= TINY**2 else PUBLISHED_SIDE
        return fit_area(height, width, self.side or usual, SIDE_STEP)

    def fitter(self, embedder: Embedder, job: Job) -> Callable[[Samples], FittedEfficientAd]:
        return partial(self._fit, embedder.plan, job)

    def _fit(self, plan: Plan, job: Job, samples: Samples) -> FittedEfficientAd:
        views, size = samples.good.stored(VIEWS), self.loaded.size
        originals = views[~samples.disturbed]
        steps = self.steps or min(MOST_STEPS, max(FEWEST_STEPS, EPOCHS * len(originals)))
        lesson = Lesson(views, None, find_images(self.photos) if self.photos else [], steps, size)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(job.seed)
            networks = Networks(self.loaded.network, size, plan.view)
            found = self.teach(networks, lesson, originals, plan, job)
        return FittedEfficientAd(networks, plan.view, {"size": size, "steps": steps, **found})

    def teach(self, networks: Networks, lesson: Lesson, originals: Array, plan: Plan, job: Job) -> Mapping[str, Any]:
        """Train in place. Returns the settings that the undisturbed views, `originals`, decided."""
        fit(networks, None, lesson, job)
        return {}


@dataclass(frozen=True)
class EfficientAdAdm(EfficientAd):
    palette: str = "auto"
    i0: float | None = None
    maps: StrPath | None = None

    name = "efficientad-adm"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.i0 is not None and not 0 < self.i0 < math.inf:
            raise TrainingError(f"i0 is the open belt's level, above 0, not {self.i0}")
        if self.maps:
            check_output(self.maps, ".png")

    def teach(self, networks: Networks, lesson: Lesson, originals: Array, plan: Plan, job: Job) -> Mapping[str, Any]:
        if plan.binarise:
            raise TrainingError("binarised views have no attenuation: drop --binarise, or use --recipe efficientad")
        palette = attenuation.choose_palette(originals, self.palette.lower())
        intensities = attenuation.intensity(lesson.views, plan, palette)
        if palette != "grey" and (self.i0 or 0) > 1:
            raise TrainingError(f"on the {palette} palette, i0 is a position from 0 to 1, not {self.i0:g}")
        i0 = self.i0 or attenuation.open_belt(attenuation.intensity(originals, plan, palette))
        module, targets = adm.Decomposition(networks.channels), attenuation.attenuation(intensities, i0)
        fit(networks, module, replace(lesson, attenuation=targets), job)
        if self.maps:
            view = lesson.views[:1].astype(np.float32)
            features = networks.student(normalise(torch.from_numpy(view)))[:, : networks.channels]
            adm.save_maps(module, features, view[0], targets[0], Path(self.maps))
        return {"palette": palette, "i0": round(i0, 4)}


@dataclass(frozen=True)
class FittedEfficientAd:
    networks: Networks
    view: tuple[int, int]
    settings: Mapping[str, Any]

    @torch.no_grad()
    def measure(self, features: Features) -> tuple[Array, Array]:
        distances, maps = zip(*map(self.networks, torch.from_numpy(features[VIEWS]).split(1)), strict=True)
        return torch.cat(distances).numpy(), torch.cat(maps).numpy()

    def network(self) -> Network:
        return open_source(self.networks, (1, 3, *self.view)).as_network()

    def checkpoint(self) -> tuple[str, bytes]:
        stream = io.BytesIO()
        with quiet():
            torch.export.save(torch.export.export(self.networks, (torch.zeros(1, 3, *self.view),)), stream)
        return ".pt2", stream.getvalue()
