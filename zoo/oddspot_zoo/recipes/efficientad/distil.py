"""Distil a teacher: a PDN learns to give a wide ResNet's features on natural photos."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from oddspot.folders import StrPath, find_images
from oddspot.frames import FrameSpec, conform, decode
from oddspot_export.files import check_not_input, check_output, write_whole
from oddspot_export.preprocess.tone import IMAGENET_MEAN, IMAGENET_STD
from oddspot_export.progress import Progress, silent, track
from oddspot_zoo.backbones.weights import WIDE_RESNET_50, folded
from oddspot_zoo.recipes.efficientad.pdn import SIZES, pdn

SIDE = 192  # the ResNet's input; the PDN sees half of that, as published, so that their grids match
BATCH = 8
MAX_PHOTOS = 5000  # their crops and targets are all held in memory
SMALLEST_CROP = 0.5  # of a photo's shorter side
GREY_SHARE = 0.2  # of the crops, since many industrial cameras are grey
PCA_BATCHES = 12  # their cells outnumber the ResNet's channels thirty times
PEAK_RATE, WARM_UP, WEIGHT_DECAY = 3e-3, 0.05, 0.01  # of a one-cycle schedule, which converges in few steps
LAST_STEPS = 200  # over which the reported error is averaged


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
    """Write a teacher to a `.safetensors` file. Returns the share of the features' variance that it explains."""
    output = check_output(output, ".safetensors")
    check_not_input(output, [WIDE_RESNET_50.path(backbones, progress)] if output.exists() else [])
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    paths = find_images(photos)
    paths = [paths[i] for i in rng.permutation(len(paths))[:MAX_PHOTOS]]
    crops = random_crops(paths, SIDE, rng)
    targets = _targets(crops, WideResNet(backbones, progress), SIZES[size][1], progress)
    teacher, error = _regress(functional.avg_pool2d(crops, 2), targets, size, steps, progress)
    origin = f"distilled from {WIDE_RESNET_50.repository} on {len(paths)} photos, {steps} steps, seed {seed}"
    write_whole(output, safetensors.torch.save(teacher.state_dict(), {"origin": origin, "licence": terms}))
    return 1 - error


def random_crops(paths: Sequence[Path], side: int, rng: np.random.Generator) -> Tensor:
    """One normalised square from each photo."""
    crops = []
    for path in paths:
        pixels = decode(path)
        edge = max(1, round(min(pixels.shape[:2]) * rng.uniform(SMALLEST_CROP, 1)))
        top, left = (rng.integers(extent - edge + 1) for extent in pixels.shape[:2])
        spec = FrameSpec(side, side, 1 if rng.random() < GREY_SHARE else 3, "uint8")
        crop = conform(pixels[top : top + edge, left : left + edge], spec).transpose(2, 0, 1)
        crops.append((crop / np.float32(255) - IMAGENET_MEAN) / IMAGENET_STD)
    return torch.from_numpy(np.concatenate(crops))


class WideResNet:
    """WRN-50-2's layers 2 and 3 on one grid, each cell averaged with its neighbours."""

    def __init__(self, backbones: StrPath | None, progress: Progress) -> None:
        weights = WIDE_RESNET_50.load(backbones, progress)
        names = [key.removesuffix(".weight") for key, value in weights.items() if value.ndim == 4]
        norms = [name.replace("conv", "bn").replace("downsample.0", "downsample.1") for name in names]
        self.convs = {
            name: [torch.from_numpy(part) for part in folded(weights, name, norm)]
            for name, norm in zip(names, norms, strict=True)
        }

    def conv(self, x: Tensor, name: str, stride: int = 1) -> Tensor:
        kernel, bias = self.convs[name]
        return functional.conv2d(x, kernel, bias, stride, kernel.shape[-1] // 2)

    def __call__(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.conv(x, "conv1", 2).relu_(), 3, 2, 1)
        layers = []
        for layer, blocks in ((1, 3), (2, 4), (3, 6)):
            for block in range(blocks):
                name, stride = f"layer{layer}.{block}", 2 if layer > 1 and block == 0 else 1
                y = self.conv(self.conv(x, f"{name}.conv1").relu_(), f"{name}.conv2", stride).relu_()
                shortcut = x if block else self.conv(x, f"{name}.downsample.0", stride)
                x = (self.conv(y, f"{name}.conv3") + shortcut).relu_()
            layers.append(x)
        fine, coarse = (functional.avg_pool2d(y, 3, 1, 1, count_include_pad=False) for y in layers[1:])
        return torch.cat([fine, functional.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)


@torch.no_grad()
def _targets(crops: Tensor, resnet: WideResNet, channels: int, progress: Progress) -> Tensor:
    """The features' leading principal components: few channels keep more this way than by pooling."""
    batches = crops.split(BATCH)
    sample = torch.cat([resnet(batch.contiguous(memory_format=torch.channels_last)) for batch in batches[:PCA_BATCHES]])
    cells = sample.permute(0, 2, 3, 1).flatten(0, 2)
    mean, spread = cells.mean(0), cells.std(0) + 1e-3
    cells = (cells - mean) / spread
    variances, axes = torch.linalg.eigh(cells.T @ cells / len(cells))
    projection = axes[:, -channels:] / variances[-channels:].sqrt() / spread[:, None]
    targets = []
    for batch in track(batches, "Running the wide ResNet", len(batches), progress):
        features = resnet(batch.contiguous(memory_format=torch.channels_last)).permute(0, 2, 3, 1)
        targets.append(((features - mean) @ projection).permute(0, 3, 1, 2).half())
    return torch.cat(targets)


def _regress(inputs: Tensor, targets: Tensor, size: str, steps: int, progress: Progress) -> tuple[nn.Module, float]:
    """Fit a PDN by MSE. Batch normalisation makes that converge in minutes, and is folded away after."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    teacher = pdn(size).to(device)
    hidden = [layer for layer in teacher if isinstance(layer, nn.Conv2d)][:-1]
    norms = {conv: nn.BatchNorm2d(conv.out_channels).to(device) for conv in hidden}
    net = nn.Sequential()
    for layer in teacher:
        net.extend([layer, norms[layer]] if layer in norms else [layer])
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_RATE, total_steps=steps, pct_start=WARM_UP)
    errors = []
    for _ in track(range(steps), "Distilling", steps, progress):
        chosen = torch.randint(len(inputs), (BATCH,))
        batch = inputs[chosen].to(device, memory_format=torch.channels_last)
        loss = functional.mse_loss(net(batch), targets[chosen].to(device).float())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        errors.append(loss.item())
    net.eval()
    for conv, norm in norms.items():
        conv.load_state_dict(nn.utils.fuse_conv_bn_eval(conv, norm).state_dict())
    return teacher.cpu(), float(np.mean(errors[-LAST_STEPS:]))
