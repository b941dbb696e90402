"""Pretrained ImageNet weights, pinned by checksum."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from oddspot.folders import StrPath, walk
from oddspot.frames import Array
from oddspot_export.progress import Progress, silent
from oddspot_zoo.downloads import DownloadError, cache_dir, fetch, hub_url, sha256_of

EPSILON = 1e-5  # of batch normalisation, as timm trained it


@dataclass(frozen=True)
class Weights:
    """One set of timm weights."""

    name: str
    sha256: str
    size: int
    licence: str = "Apache-2.0; trained on ImageNet-1k, which has terms of its own"

    @property
    def repository(self) -> str:
        return f"timm/{self.name}"

    @property
    def url(self) -> str:
        return hub_url(self.repository, "model.safetensors")

    def path(self, folder: StrPath | None = None, progress: Progress = silent) -> Path:
        """The checked file: from `folder` or `ODDSPOT_BACKBONES` if one is named, else through the cache."""
        folder = folder or os.environ.get("ODDSPOT_BACKBONES")
        if not folder:
            target = cache_dir() / "backbones" / f"{self.name}.safetensors"
            return fetch(self.url, target, self.sha256, self.size, progress)
        files = walk(Path(folder)) if Path(folder).is_dir() else []
        for path in (path for path in files if path.suffix == ".safetensors" and path.is_file()):
            if path.stat().st_size == self.size and sha256_of(path) == self.sha256:
                return path
        raise DownloadError(
            f"no .safetensors file in {folder} has the checksum of {self.name} ({self.sha256[:12]}...): "
            f"download {self.url} and copy it there"
        )

    def load(self, folder: StrPath | None = None, progress: Progress = silent) -> dict[str, Array]:
        return load_file(self.path(folder, progress))


MOBILENET_V2_WEIGHTS = Weights(
    "mobilenetv2_100.ra_in1k", "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e", 14_184_144
)
MOBILENET_V3_WEIGHTS = Weights(
    "mobilenetv3_large_100.ra_in1k", "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85", 22_058_321
)
WIDE_RESNET_50 = Weights(
    "wide_resnet50_2.racm_in1k", "03b71d65fb2c73bb0de079a1781009f27a782ec481d2f64ab3bde9b1cdec3000", 275_835_296
)
PRETRAINED = (MOBILENET_V3_WEIGHTS, MOBILENET_V2_WEIGHTS, WIDE_RESNET_50)


def folded(weights: dict[str, Array], conv: str, norm: str) -> tuple[Array, Array]:
    """A convolution's kernel and bias with the batch normalisation after it folded in."""
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + np.float32(EPSILON))
    bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
    return weights[f"{conv}.weight"] * gain[:, None, None, None], bias
