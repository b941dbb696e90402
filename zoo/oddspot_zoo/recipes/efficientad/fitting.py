"""EfficientAD's training: L = L_ST + L_AE + L_STAE, plus the module's term where there is one."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from oddspot.frames import Array
from oddspot_export.detector.variation import shifted
from oddspot_zoo.recipes.efficientad import adm
from oddspot_zoo.recipes.efficientad.model import HIGH_QUANTILE, LOW_QUANTILE, Networks, normalise
from oddspot_zoo.recipes.efficientad.photos import load_photos, random_crops
from oddspot_zoo.recipes.efficientad.resuming import SavedRun, seed_step
from oddspot_zoo.recipes.interface import Job

# The papers' 1e-4 suits tens of thousands of steps.
LEARNING_RATE = {"cpu": 2e-3, "small": 3e-4, "medium": 3e-4}
WEIGHT_DECAY = 1e-5  # as published
HARD = 0.999  # likewise: the quantile over which errors count
HARD_SAMPLE = 7  # it is taken from one error in this many: sorting them all would take a fifth of the step
WARM_UP, FIRST_RATE, DECAY = 0.05, 0.01, 0.5  # shares of the run, of the learning rate, and of the run
MAX_GRADIENT = 5.0  # at so high a rate, one unusual view could undo the rest
RECOLOURINGS, RECOLOUR_RANGE = 3, (0.8, 1.2)  # for each view, itself included; and the published factors
STATISTICS_VIEWS = 48  # enough for the teacher's mean and the maps' quantiles
MIN_SPREAD, MIN_RANGE = 0.01, 1.1  # of the mean channel's spread, and times the low quantile: for uniform products
PENALTY_SIDE, PENALTY_PICTURES = 32, 256  # about one of the teacher's patches, so the penalty costs little
LEAVES, SMALLEST_LEAF, LEAF_TINT = 40, 1.5, 0.1
CACHE_BYTES = 400 << 20  # of the teacher's features; past it they are computed each time


@dataclass(frozen=True)
class Lesson:
    """What one run learns from."""

    views: Array
    attenuation: Array | None
    photos: Sequence[Path]
    steps: int
    size: str


def fit(networks: Networks, module: adm.Decomposition | None, lesson: Lesson, job: Job) -> None:
    """Train in place, from where an interrupted run with the same images and settings stopped."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    learners = nn.ModuleList([networks.student, networks.autoencoder, *([module] if module else [])])
    for part in (networks, learners):
        part.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    views = _Views(networks, lesson.views, device)
    rng = np.random.default_rng(job.seed)
    photos = [lesson.photos[index] for index in rng.permutation(len(lesson.photos))[:PENALTY_PICTURES]]
    strangers = (_thumbnails(photos) if photos else dead_leaves(rng)).to(device)
    optimiser = torch.optim.Adam(learners.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    saved = SavedRun(job.scratch, _identity(networks, lesson, job.seed), learners, optimiser)

    learners.train()
    for step in range(saved.resume(), lesson.steps):
        job.progress("Training", step, lesson.steps)
        seed_step(job.seed, step)
        index, stranger = (int(torch.randint(len(pool), ())) for pool in (lesson.views, strangers))
        share = step / lesson.steps
        rising, falling = share * (1 / WARM_UP) + FIRST_RATE, (1 - share) / DECAY
        optimiser.param_groups[0]["lr"] = LEARNING_RATE[lesson.size] * min(1, rising, falling)

        # All losses share one view. Recolouring it for the autoencoder's alone, as published, doubles a step's cost.
        x, teacher = views.get(index)
        student, follower = networks.student(x).chunk(2, 1)
        drawn = networks.autoencoder(x)
        # The published quantile is reached gradually: a thousandth of the errors is too little to start from.
        hard = hard_mean((student - teacher).square(), (1 - HARD) ** share)
        penalty = networks.student(strangers[stranger, None])[:, : networks.channels].square().mean()
        loss = hard + penalty + (drawn - teacher).square().mean() + (drawn - follower).square().mean()
        if module and lesson.attenuation is not None:
            target = torch.from_numpy(lesson.attenuation[index, None]).to(device)
            loss = loss + adm.WEIGHT * (module(student, x.shape[2:])[2] - target).abs().mean()

        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(learners.parameters(), MAX_GRADIENT)
        optimiser.step()
        saved.save(step + 1, step + 1 == lesson.steps)
    job.progress("Training", lesson.steps, lesson.steps)
    learners.eval()
    scale_maps(networks, lesson.views, device, np.random.default_rng(job.seed))
    for part in (networks, learners):
        part.cpu().eval()


def hard_mean(errors: Tensor, share: float) -> Tensor:
    """The mean of the largest `share` of the errors."""
    with torch.no_grad():
        sample = errors.flatten()[::HARD_SAMPLE]
        hard = errors >= sample.kthvalue(max(1, math.ceil(len(sample) * (1 - share)))).values
    return (errors * hard).sum() / hard.sum()


def _thumbnails(photos: Sequence[Path]) -> Tensor:
    return nn.functional.adaptive_avg_pool2d(random_crops(load_photos(photos)), PENALTY_SIDE)


def dead_leaves(rng: np.random.Generator) -> Tensor:
    """Overlapping discs of all sizes, which share the statistics of natural photos. They stand in for ImageNet."""
    y, x = np.indices((PENALTY_SIDE, PENALTY_SIDE))
    pictures = np.full((PENALTY_PICTURES, 3, PENALTY_SIDE, PENALTY_SIDE), 0.5, np.float32)
    for radius in np.geomspace(PENALTY_SIDE, SMALLEST_LEAF, LEAVES):
        down, across = rng.uniform(0, PENALTY_SIDE, (2, PENALTY_PICTURES, 1, 1, 1))
        colour = rng.random((PENALTY_PICTURES, 1, 1, 1)) + rng.normal(0, LEAF_TINT, (PENALTY_PICTURES, 3, 1, 1))
        np.copyto(pictures, colour.clip(0, 1), "unsafe", (y - down) ** 2 + (x - across) ** 2 < radius**2)
    return normalise(torch.from_numpy(pictures))


def recolour(views: Tensor, choice: int) -> Tensor:
    """Brightness, contrast or saturation changed."""
    rng = np.random.default_rng(choice)
    grey = views.mean(1, keepdim=True)
    anchor = (0 * grey, grey.mean(), grey)[rng.integers(3)]
    return anchor + float(rng.uniform(*RECOLOUR_RANGE)) * (views - anchor)


class _Views:
    """The training views with the frozen teacher's features, cached as far as memory allows."""

    def __init__(self, networks: Networks, views: Array, device: torch.device) -> None:
        self.networks, self.views, self.device = networks, views, device
        self.cache: dict[tuple[int, int], Tensor] = {}
        with torch.no_grad():
            some = range(0, len(views), -(-len(views) // STATISTICS_VIEWS))
            features = torch.cat([networks.teacher(self._input(index, 0)) for index in some])
            networks.mean.copy_(features.mean((0, 2, 3), keepdim=True))
            spread = features.std((0, 2, 3), keepdim=True)
            networks.spread.copy_(spread + MIN_SPREAD * spread.mean() + 1e-6)

    def get(self, index: int) -> tuple[Tensor, Tensor]:
        """A normalised view and its target. Each view has a few fixed recolourings, so that those are cached too."""
        key = index, int(torch.randint(RECOLOURINGS, ()))
        x = self._input(*key)
        features = self.cache.get(key)
        if features is None:
            with torch.no_grad():
                features = self.networks.target(x).half()
            if len(self.cache) * features.nbytes < CACHE_BYTES:
                self.cache[key] = features
        return x, features.float()

    def _input(self, index: int, variant: int) -> Tensor:
        view = torch.from_numpy(self.views[index, None]).to(self.device, torch.float32)
        view = recolour(view, RECOLOURINGS * index + variant) if variant else view
        return normalise(view).contiguous(memory_format=torch.channels_last)


def _identity(networks: Networks, lesson: Lesson, seed: int) -> str:
    digest = hashlib.sha256(repr((seed, lesson.steps, lesson.size, lesson.photos, lesson.views.shape)).encode())
    teacher = [weights.cpu().numpy() for weights in networks.teacher.parameters()]
    for array in (lesson.views, *teacher, *([] if lesson.attenuation is None else [lesson.attenuation])):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@torch.no_grad()
def scale_maps(networks: Networks, views: Array, device: torch.device, rng: np.random.Generator) -> None:
    """On newly shifted copies: a few dozen good frames leave none over for a validation set."""
    chosen = (shifted(views[index, None], rng) for index in rng.permutation(len(views))[:STATISTICS_VIEWS])
    errors = torch.cat([networks.errors(normalise(torch.from_numpy(view).to(device).float())) for view in chosen])
    low, high = errors.transpose(0, 1).flatten(1).quantile(errors.new_tensor([LOW_QUANTILE, HIGH_QUANTILE]), dim=1)
    networks.quantiles.copy_(torch.stack([low, high.maximum(MIN_RANGE * low + 1e-6)]))
