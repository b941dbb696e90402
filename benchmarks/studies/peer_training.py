"""Runs in anomalib's own environment: train one model, score the test images, export ONNX.

python peer_training.py MODEL PRODUCT_FOLDER OUTPUT_FOLDER
"""

import json
import sys
import time
from pathlib import Path


def main(name: str, product: Path, output: Path) -> None:
    start = time.perf_counter()
    import torch
    from anomalib import models
    from anomalib.data import Folder
    from anomalib.data.utils import read_image
    from anomalib.engine import Engine

    torch.manual_seed(0)
    plain = {"post_processor": False, "evaluator": False, "visualizer": False}  # raw scores, and no test image seen
    record: dict[str, object] = {}
    if name == "EfficientAD-S":  # untrained, for its speed alone
        model = models.EfficientAd(**plain)
    else:
        model = models.Padim(**plain) if name == "PaDiM" else models.Patchcore(coreset_sampling_ratio=0.01, **plain)
        data = Folder(product.name, "train/good", product, num_workers=0, test_split_mode="none", val_split_mode="none")
        Engine(default_root_dir=output, limit_val_batches=0, enable_progress_bar=False, logger=False).fit(
            model, datamodule=data
        )
        record["training_s"] = time.perf_counter() - start
        model.eval()
        with torch.no_grad():
            record["scores"] = {
                str(path): model(read_image(path, as_tensor=True)[None]).pred_score.item()
                for path in sorted(product.glob("test/*/*"))
            }
    model.eval().to_onnx(output, input_size=(256, 256))
    (output / "record.json").write_text(json.dumps(record))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
