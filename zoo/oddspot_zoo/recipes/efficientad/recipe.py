"""The `efficientad` and `efficientad-adm` recipes."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch

from oddspot.folders import StrPath, find_images
from oddspot.frames import Array
from oddspot_export.errors import TrainingError
from oddspot_export.files import check_output
from oddspot_export.network import Network
from oddspot_export.preprocess.plan import Plan, fit_area
from oddspot_export.sources import open_source, quiet
from oddspot_zoo.catalogue import SHELF
from oddspot_zoo.pulling import pull
from oddspot_zoo.recipes import Job, Samples, check_side
from oddspot_zoo.recipes.efficientad import adm, attenuation
from oddspot_zoo.recipes.efficientad.fitting import Lesson, fit
from oddspot_zoo.recipes.efficientad.model import Networks, normalise
from oddspot_zoo.recipes.efficientad.teacher import load_teacher

TEACHER = "pdn-cpu"
SIDE, PUBLISHED_SIDE = 160, 256
TINY = 64  # in a frame under this, a defect is a pixel or two, and must be enlarged to fill the teacher's patches
EPOCHS, MIN_STEPS, MAX_STEPS = 6, 500, 1500


class EfficientAd:
    folds = 1
    concurrent = False
    capacity = 400
    augment_to = 0  # shifted copies blur what the autoencoder knows of each place
    blemishes = 0

    def __init__(
        self,
        job: Job,
        side: int | None = None,
        steps: int | None = None,
        size: str | None = None,
        teacher: StrPath | None = None,
        photos: StrPath | None = None,
    ) -> None:
        if steps is not None and not 1 <= steps < 1 << 24:
            raise TrainingError(f"steps run from 1 to {(1 << 24) - 1}, not {steps}")
        path = pull(TEACHER, source=SHELF) if teacher is None else Path(teacher)
        self.teacher, self.size = load_teacher(path)
        if size not in (None, self.size):
            raise TrainingError(
                f"the teacher's size is {self.size}, not {size}: name a published teacher with --teacher, "
                f"or make one with `oddspot distil --size {size}`"
            )
        about: dict[str, str] = {}
        if path.suffix == ".safetensors":
            with safetensors.safe_open(path, "numpy") as file:
                about = file.metadata() or {}
        self.origin = f"teacher {about.get('origin', 'supplied by the user')}"
        self.licence = f"teacher: {about.get('licence', 'not stated')}"
        self.job, self.side, self.steps = job, None if side is None else check_side(side), steps
        self.photos = find_images(photos) if photos else []
        self.settings: dict[str, Any] = {"size": self.size}

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        usual = SIDE if self.size == "cpu" and height * width >= TINY**2 else PUBLISHED_SIDE
        return fit_area(height, width, self.side or usual, 16)

    def embedder(self, plan: Plan) -> Callable[[Array], Array]:
        self.plan = plan
        return lambda view: view.astype(np.float16)

    def fit(self, samples: Samples) -> "FittedEfficientAd":
        self.settings["steps"] = self.steps or min(MAX_STEPS, max(MIN_STEPS, EPOCHS * len(samples.good)))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.job.seed)
            networks = Networks(self.teacher, self.size, self.plan.view)
            self.teach(networks, Lesson(samples.good, None, self.photos, self.settings["steps"], self.size))
        return FittedEfficientAd(networks, self.plan.view)

    def teach(self, networks: Networks, lesson: Lesson) -> None:
        fit(networks, None, lesson, self.job)


class EfficientAdAdm(EfficientAd):
    def __init__(
        self,
        job: Job,
        side: int | None = None,
        steps: int | None = None,
        size: str | None = None,
        teacher: StrPath | None = None,
        photos: StrPath | None = None,
        palette: str = "auto",
        i0: float | None = None,
        maps: StrPath | None = None,
    ) -> None:
        super().__init__(job, side, steps, size, teacher, photos)
        if i0 is not None and not 0 < i0 < math.inf:
            raise TrainingError(f"i0 is the open belt's level, above 0, not {i0}")
        self.palette, self.i0, self.maps = palette.lower(), i0, maps and check_output(maps, ".png")

    def teach(self, networks: Networks, lesson: Lesson) -> None:
        if self.plan.binarise:
            raise TrainingError("binarised views have no attenuation: drop --binarise, or use --recipe efficientad")
        palette = attenuation.choose_palette(lesson.views, self.palette)
        intensities = attenuation.intensity(lesson.views, self.plan, palette)
        if palette != "grey" and (self.i0 or 0) > 1:
            raise TrainingError(f"on the {palette} palette, i0 is a position from 0 to 1, not {self.i0:g}")
        i0 = self.i0 or attenuation.open_belt(intensities)
        self.settings |= {"palette": palette, "i0": round(i0, 4)}
        module, targets = adm.Decomposition(networks.channels), attenuation.attenuation(intensities, i0)
        fit(networks, module, replace(lesson, attenuation=targets), self.job)
        if self.maps:
            view = lesson.views[:1].astype(np.float32)
            features = networks.student(normalise(torch.from_numpy(view)))[:, : networks.channels]
            adm.save_maps(module, features, view[0], targets[0], Path(self.maps))


@dataclass(frozen=True)
class FittedEfficientAd:
    networks: Networks
    view: tuple[int, int]

    @torch.no_grad()
    def measure(self, samples: Array) -> tuple[Array, Array]:
        distances, maps = zip(*map(self.networks, torch.from_numpy(samples).float().split(1)), strict=True)
        return torch.cat(distances).numpy(), torch.cat(maps).numpy()

    def network(self) -> Network:
        return Network.from_source(open_source(self.networks, (1, 3, *self.view)))

    def checkpoint(self) -> tuple[str, bytes]:
        stream = io.BytesIO()
        with quiet():
            torch.export.save(torch.export.export(self.networks, (torch.zeros(1, 3, *self.view),)), stream)
        return ".pt2", stream.getvalue()
