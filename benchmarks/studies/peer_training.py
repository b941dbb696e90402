"""Runs in anomalib's own environment: train one model, score some folders of images, and perhaps export ONNX.

python peer_training.py MODEL PRODUCT_FOLDER OUTPUT_FOLDER export|- TEST_FOLDER...
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

LEADERS = 2048  # patches, the furthest from the coreset


def main(name: str, product: Path, output: Path, export: bool, tests: list[Path]) -> None:
    start = time.perf_counter()
    import torch
    from anomalib import models
    from anomalib.data import Folder
    from anomalib.data.utils import read_image
    from anomalib.engine import Engine

    torch.manual_seed(0)
    if not export:  # only exported models are timed
        quicken_coreset()
    plain = {"post_processor": False, "evaluator": False, "visualizer": False}  # raw scores, and no test image seen
    if name == "EfficientAD-S":  # untrained, for its speed alone
        model = models.EfficientAd(**plain)
    else:
        model = models.Padim(**plain) if name == "PaDiM" else models.Patchcore(coreset_sampling_ratio=0.01, **plain)
        data = Folder(product.name, "train/good", product, num_workers=0, test_split_mode="none", val_split_mode="none")
        Engine(default_root_dir=output, limit_val_batches=0, enable_progress_bar=False, logger=False).fit(
            model, datamodule=data
        )
    seconds = time.perf_counter() - start
    model.eval()
    with torch.no_grad():
        paths = [path for folder in tests for path in sorted(folder.glob("*/*"))]
        scores = {str(path): model(read_image(path, as_tensor=True)[None]).pred_score.item() for path in paths}
    if export:
        model.to_onnx(output, input_size=(256, 256))
    (output / "record.json").write_text(json.dumps({"training_s": seconds, "scores": scores}))


def quicken_coreset() -> None:
    """The same greedy choice, far sooner. anomalib measures every patch at every step, where few can be the next."""
    from anomalib.models.components.sampling import KCenterGreedy

    def update_distances(self: Any, cluster_center: Any) -> None:
        import torch

        if self.min_distances is None:
            self.features = self.features - self.features.mean(0)  # which keeps the rounding small
            self.min_distances, self.waiting = torch.full((len(self.features), 1), torch.inf), []
        self.waiting.append(int(cluster_center))
        if len(self.waiting) > 1:
            near = torch.cdist(self.features[self.leaders], self.features[self.waiting[-1:]])
            self.min_distances[self.leaders] = self.min_distances[self.leaders].minimum(near)
            if self.min_distances[self.leaders].max() > self.bar:  # which no other patch's distance is over
                return
        for patches, distances in zip(self.features.split(LEADERS), self.min_distances.split(LEADERS), strict=True):
            distances.copy_(distances.minimum(torch.cdist(patches, self.features[self.waiting]).amin(1, True)))
        furthest, self.leaders = self.min_distances[:, 0].topk(min(LEADERS, len(self.features)))
        self.bar, self.waiting = furthest[-1], self.waiting[-1:]

    KCenterGreedy.update_distances = update_distances


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4] == "export", list(map(Path, sys.argv[5:])))
