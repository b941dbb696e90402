"""Distil a teacher: a PDN learns to give a wide ResNet's features on natural photos."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from oddspot.folders import StrPath, find_images
from oddspot_export.errors import TrainingError
from oddspot_export.files import check_not_input, check_output, write_whole
from oddspot_export.progress import Progress, silent
from oddspot_zoo.backbones.weights import WIDE_RESNET_50
from oddspot_zoo.recipes.efficientad.pdn import SIZES, pdn
from oddspot_zoo.recipes.efficientad.photos import load_photos, random_crops
from oddspot_zoo.recipes.efficientad.resuming import SavedRun, check_steps, seed_step
from oddspot_zoo.recipes.efficientad.wide_resnet import WideResNet
from oddspot_zoo.recipes.interface import Job

MAX_PHOTOS = 5000  # a crop of each and its target are held in memory
PCA_PHOTOS = 128  # their cells outnumber the ResNet's channels fifty times
PEAK_RATE, WARM_UP, WEIGHT_DECAY = 3e-3, 0.05, 0.01  # of a rising and falling rate, which converges in few steps
# The batch, and how often a crop is learnt from: on a CPU, new ones through the ResNet would take most of the time.
PACES = {"cpu": (8, 48), "cuda": (64, 2)}
STAGE = "Distilling"


def distil(
    photos: StrPath,
    output: StrPath,
    *,
    size: str = "cpu",
    steps: int = 6000,
    seed: int = 0,
    terms: str = "those of the photos",
    backbones: StrPath | None = None,
    progress: Progress = silent,
) -> float:
    """Write a teacher to a `.safetensors` file. Returns the share of its target's variance that it explains."""
    output = check_output(output, ".safetensors")
    if size not in SIZES:
        raise TrainingError(f"unknown size {size!r}: choose from {', '.join(SIZES)}")
    check_steps(steps)
    scratch = output.with_name(f".{output.name}.resume")
    job, paths = Job(seed, backbones, progress, scratch), find_images(photos)
    check_not_input(output, [WIDE_RESNET_50.path(backbones, progress)] if output.exists() else [])

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    pixels = load_photos([paths[i] for i in np.random.default_rng(seed).permutation(len(paths))[:MAX_PHOTOS]])
    resnet = WideResNet(WIDE_RESNET_50.load(backbones, progress), device)
    torch.manual_seed(seed)
    tutor = Tutor.fit(resnet, pixels.to(device), SIZES[size][1])
    teacher = _regress(tutor, size, steps, job)
    explained = tutor.explained_by(teacher)

    origin = f"distilled from {WIDE_RESNET_50.repository} on {len(pixels)} photos, {steps} steps, seed {seed}"
    weights = {name: values.to("cpu", torch.half).contiguous() for name, values in teacher.state_dict().items()}
    write_whole(output, safetensors.torch.save(weights, {"origin": f"{origin}, on {device.type}", "licence": terms}))
    scratch.unlink(missing_ok=True)
    return explained


@dataclass(frozen=True)
class Tutor:
    """Gives crops and their targets: the ResNet's leading principal components, which keep more than pooling does."""

    resnet: WideResNet
    photos: Tensor
    mean: Tensor
    projection: Tensor

    @classmethod
    def fit(cls, resnet: WideResNet, photos: Tensor, channels: int) -> Self:
        batches = photos[:PCA_PHOTOS].split(PACES[photos.device.type][0])
        cells = torch.cat([resnet(random_crops(batch)) for batch in batches]).permute(0, 2, 3, 1).flatten(0, 2)
        mean, spread = cells.mean(0), cells.std(0) + 1e-3
        cells = (cells - mean) / spread
        variances, axes = torch.linalg.eigh(cells.T @ cells / len(cells))
        return cls(
            resnet, photos, mean, axes[:, -channels:] / variances[-channels:].clip(1e-3).sqrt() / spread[:, None]
        )

    def lesson(self, count: int = MAX_PHOTOS) -> tuple[Tensor, Tensor]:
        """New inputs and targets. The PDN sees half of the ResNet's size, as published, so that their grids match."""
        inputs, targets = [], []
        for batch in self.photos[:count].split(PACES[self.photos.device.type][0]):
            crops = random_crops(batch)
            with _quick(crops.device):
                features = self.resnet(crops).permute(0, 2, 3, 1)
                targets.append(((features - self.mean) @ self.projection).permute(0, 3, 1, 2).half())
            inputs.append(functional.avg_pool2d(crops, 2))
        return torch.cat(inputs), torch.cat(targets)

    @torch.no_grad()
    def explained_by(self, teacher: nn.Module) -> float:
        """On new crops of the same photos."""
        inputs, targets = self.lesson(PCA_PHOTOS)
        errors = functional.mse_loss(torch.cat([teacher(each) for each in inputs.split(8)]), targets.float())
        return float(1 - errors / targets.float().var((0, 2, 3)).mean())


def _regress(tutor: Tutor, size: str, steps: int, job: Job) -> nn.Sequential:
    """Fit a PDN by MSE. Batch normalisation makes that converge in minutes, and is folded away after."""
    device, teacher = tutor.photos.device, pdn(size)
    hidden = [layer for layer in teacher if isinstance(layer, nn.Conv2d)][:-1]
    norms = {conv: nn.BatchNorm2d(conv.out_channels) for conv in hidden}
    net = nn.Sequential()
    for layer in teacher:
        net.extend([layer, norms[layer]] if layer in norms else [layer])
    net.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    identity = hashlib.sha256(repr((size, steps, job.seed)).encode() + tutor.photos.cpu().numpy().tobytes())
    saved = SavedRun(job.scratch, identity.hexdigest(), net, optimiser)

    batch, uses = PACES[device.type]
    first, lesson_steps = saved.resume(), -(-uses * len(tutor.photos) // batch)
    for step in range(first, steps):
        job.progress(STAGE, step, steps)
        if step == first or step % lesson_steps == 0:
            seed_step(job.seed, step - step % lesson_steps)
            inputs, targets = tutor.lesson()
            order = torch.randint(len(inputs), (lesson_steps, batch), device=device)
        chosen, share = order[step % lesson_steps], (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = PEAK_RATE * min(share / WARM_UP, (1 - share) / (1 - WARM_UP))
        with _quick(device):
            loss = functional.mse_loss(net(inputs[chosen]), targets[chosen].float())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        saved.save(step + 1, False)
    job.progress(STAGE, steps, steps)

    net.eval()
    for conv, norm in norms.items():
        conv.load_state_dict(nn.utils.fuse_conv_bn_eval(conv, norm).state_dict())
    return teacher


def _quick(device: torch.device) -> torch.autocast:
    """Half the precision, on a GPU."""
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")
