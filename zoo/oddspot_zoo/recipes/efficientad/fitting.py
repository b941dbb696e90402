"""EfficientAD's training: L = L_ST + L_AE + L_STAE, plus the module's term where there is one."""

import hashlib
import io
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from oddspot.frames import Array
from oddspot_export.files import write_whole
from oddspot_export.variation import shifted
from oddspot_zoo.recipes import Job
from oddspot_zoo.recipes.efficientad import adm
from oddspot_zoo.recipes.efficientad.distil import random_crops
from oddspot_zoo.recipes.efficientad.model import Networks, normalise

# The papers' 1e-4 suits tens of thousands of steps.
LEARNING_RATE = {"cpu": 2e-3, "small": 3e-4, "medium": 3e-4}
WEIGHT_DECAY = 1e-5
HARD = 0.999
MAX_GRADIENT = 5.0
PENALTY_SIDE, PENALTY_PICTURES = 32, 256
CACHE_BYTES = 400 << 20
SAVE_EVERY_S = 10.0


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
    strangers = (random_crops(photos, PENALTY_SIDE, rng) if photos else dead_leaves(rng)).to(device)
    optimiser = torch.optim.Adam(learners.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    progress = _Progress(job.scratch, _identity(networks, lesson, job.seed), learners, optimiser)

    learners.train()
    for step in range(progress.resume(), lesson.steps):
        job.progress("Training", step, lesson.steps)
        torch.manual_seed(job.seed << 24 | step)  # so that a resumed run repeats an unbroken one
        index, stranger = (int(torch.randint(len(pool), ())) for pool in (lesson.views, strangers))
        share = step / lesson.steps
        optimiser.param_groups[0]["lr"] = LEARNING_RATE[lesson.size] * min(1, 20 * share + 0.01, 2 * (1 - share))

        # All losses share one view. Recolouring it for the autoencoder's alone, as published, doubles a step's cost.
        x, teacher = views.get(index)
        student, follower = networks.student(x).chunk(2, 1)
        drawn = networks.autoencoder(x)
        # The published quantile is reached gradually: a thousandth of the errors is too little to start from.
        loss = hard_mean((student - teacher).square(), (1 - HARD) ** share)
        loss = loss + networks.student(strangers[stranger, None])[:, : networks.channels].square().mean()
        loss = loss + (drawn - teacher).square().mean() + (drawn - follower).square().mean()
        if module and lesson.attenuation is not None:
            target = torch.from_numpy(lesson.attenuation[index, None]).to(device)
            loss = loss + adm.WEIGHT * (module(student, x.shape[2:])[2] - target).abs().mean()

        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(learners.parameters(), MAX_GRADIENT)
        optimiser.step()
        progress.save(step + 1, step + 1 == lesson.steps)
    job.progress("Training", lesson.steps, lesson.steps)
    learners.eval()
    _scale_maps(networks, lesson.views, device, np.random.default_rng(job.seed))
    for part in (networks, learners):
        part.cpu().eval()


def hard_mean(errors: Tensor, share: float) -> Tensor:
    """The mean of the largest `share` of the errors."""
    with torch.no_grad():
        # The quantile of every seventh error: sorting them all would take a fifth of the step.
        sample = errors.flatten()[::7]
        hard = errors >= sample.kthvalue(max(1, math.ceil(len(sample) * (1 - share)))).values
    return (errors * hard).sum() / hard.sum()


def dead_leaves(rng: np.random.Generator) -> Tensor:
    """Overlapping discs of all sizes, which share the statistics of natural photos. They stand in for ImageNet."""
    y, x = np.indices((PENALTY_SIDE, PENALTY_SIDE))
    pictures = np.full((PENALTY_PICTURES, 3, PENALTY_SIDE, PENALTY_SIDE), 0.5, np.float32)
    for radius in np.geomspace(PENALTY_SIDE, 1.5, 40):
        down, across = rng.uniform(0, PENALTY_SIDE, (2, PENALTY_PICTURES, 1, 1, 1))
        colour = rng.random((PENALTY_PICTURES, 1, 1, 1)) + rng.normal(0, 0.1, (PENALTY_PICTURES, 3, 1, 1))
        np.copyto(pictures, colour.clip(0, 1), "unsafe", (y - down) ** 2 + (x - across) ** 2 < radius**2)
    return normalise(torch.from_numpy(pictures))


def recolour(views: Tensor, choice: int) -> Tensor:
    """Brightness, contrast or saturation changed by 0.8 to 1.2."""
    rng = np.random.default_rng(choice)
    grey = views.mean(1, keepdim=True)
    anchor = (0 * grey, grey.mean(), grey)[rng.integers(3)]
    return anchor + float(rng.uniform(0.8, 1.2)) * (views - anchor)


class _Views:
    """The training views with the frozen teacher's features, cached as far as memory allows."""

    def __init__(self, networks: Networks, views: Array, device: torch.device) -> None:
        self.networks, self.views, self.device = networks, views, device
        self.cache: dict[tuple[int, int], Tensor] = {}
        with torch.no_grad():
            features = torch.cat(
                [networks.teacher(self._input(i, 0)) for i in range(0, len(views), -(-len(views) // 48))]
            )
            networks.mean.copy_(features.mean((0, 2, 3), keepdim=True))
            spread = features.std((0, 2, 3), keepdim=True)
            networks.spread.copy_(spread + 0.01 * spread.mean() + 1e-6)

    def get(self, index: int) -> tuple[Tensor, Tensor]:
        """A normalised view and its target. Each view has a few fixed recolourings, so that those are cached too."""
        key = index, int(torch.randint(3, ()))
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
        view = recolour(view, 3 * index + variant) if variant else view
        return normalise(view).contiguous(memory_format=torch.channels_last)


class _Progress:
    """The state of a run, saved now and then beside the model that it will become."""

    def __init__(self, path: Path, identity: str, learners: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.path, self.identity, self.learners, self.optimiser = path, identity, learners, optimiser
        self.saved_at = time.monotonic()

    def resume(self) -> int:
        state = {}
        with suppress(Exception):  # missing or damaged: start afresh
            state = torch.load(self.path, "cpu", weights_only=True)
        if state.get("identity") != self.identity:
            return 0
        self.learners.load_state_dict(state["learners"])
        self.optimiser.load_state_dict(state["optimiser"])
        return int(state["step"])

    def save(self, step: int, last: bool) -> None:
        if last or time.monotonic() - self.saved_at >= SAVE_EVERY_S:
            stream = io.BytesIO()
            parts = {"learners": self.learners.state_dict(), "optimiser": self.optimiser.state_dict()}
            torch.save({"identity": self.identity, "step": step, **parts}, stream)
            write_whole(self.path, stream.getvalue())
            self.saved_at = time.monotonic()


def _identity(networks: Networks, lesson: Lesson, seed: int) -> str:
    digest = hashlib.sha256(repr((seed, lesson.steps, lesson.size, lesson.photos, lesson.views.shape)).encode())
    teacher = [weights.cpu().numpy() for weights in networks.teacher.parameters()]
    for array in (lesson.views, *teacher, *([] if lesson.attenuation is None else [lesson.attenuation])):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@torch.no_grad()
def _scale_maps(networks: Networks, views: Array, device: torch.device, rng: np.random.Generator) -> None:
    """On newly shifted copies: a few dozen good frames leave none over for a validation set."""
    chosen = (shifted(views[index, None], rng) for index in rng.permutation(len(views))[:48])
    errors = torch.cat([networks.errors(normalise(torch.from_numpy(view).to(device).float())) for view in chosen])
    low, high = errors.transpose(0, 1).flatten(1).quantile(errors.new_tensor([0.9, 0.995]), dim=1)
    networks.quantiles.copy_(torch.stack([low, high.maximum(1.1 * low + 1e-6)]))
