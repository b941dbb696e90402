"""An evaluation as one self-contained HTML page."""

import base64
import os
import shlex
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import oddspot
from oddspot.archive import parallel_map
from oddspot.folders import StrPath
from oddspot.frames import Array, decode
from oddspot.metadata import MAX_SCORE
from oddspot_bench import metrics
from oddspot_bench.evaluation import Evaluation, Scored
from oddspot_bench.testset import GOOD
from oddspot_export.files import check_output, write_whole
from oddspot_export.pictures import encode, oddest_places, visible
from oddspot_zoo.catalogue.index import SHELF
from oddspot_zoo.downloads import cache_dir

PICTURED = (
    120  # of the good parts, and of the defective ones: those that go wrong first. The others link to their files
)
SIDE = 512  # of a picture, at most
HEAT_SIDE = 48
BARS = 50  # of the histogram


def write_report(evaluation: Evaluation, path: StrPath) -> Path:
    """Write the page. It names every image, and holds pictures of a few hundred at most."""
    path = check_output(path, ".html", ".htm")
    ranked = sorted(evaluation.images, key=lambda image: image.score)
    good, bad = ([image for image in ranked if (image.kind == GOOD) is side] for side in (True, False))
    good_scores, bad_scores = (np.array([image.score for image in side]) for side in (good, bad))
    model, root = Path(evaluation.model), Path(os.path.commonpath([image.path.absolute().parent for image in ranked]))
    # A zoo's own copy is held to its checksum, so the threshold is set on a pulled one.
    in_zoo = model.is_relative_to(SHELF) or model.is_relative_to(cache_dir())
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}%"
    corners = zip(*metrics.roc(good_scores, bad_scores), strict=True) if bad else ()
    page = environment.get_template("report.html").render(
        e=evaluation,
        info=evaluation.detector.info,
        name=model.name,
        made=f"{date.today()} by oddspot {oddspot.__version__} on {evaluation.detector.engine}",
        bars={"good": _bars(good_scores), "bad": _bars(bad_scores)},
        roc=" ".join(f"{x:.4f},{y:.4f}" for x, y in corners),
        in_zoo=in_zoo,
        highest=round(MAX_SCORE - 1e-4, 4),
        data={
            "good": _parts(evaluation, good[::-1], root),
            "bad": _parts(evaluation, bad, root),
            "kinds": [kind.kind for kind in evaluation.kinds],
            "root": root.as_uri(),
            "threshold": evaluation.threshold,
            "command": f"oddspot threshold {'MODEL.onnx' if in_zoo else shlex.quote(evaluation.model)}",
        },
    )
    write_whole(path, page.encode(errors="replace"))  # a file name need not be valid Unicode
    return path


def _bars(scores: Array) -> list[float]:
    counts = np.histogram(scores, BARS, (0, 1))[0]
    return [float(count) for count in counts / counts.max(initial=1)]


def _parts(evaluation: Evaluation, images: Sequence[Scored], root: Path) -> list[dict[str, Any]]:
    def pictures(image: Scored) -> dict[str, str]:
        pixels = decode(image.path)
        frame = encode(visible(pixels, min(SIDE, max(pixels.shape))), "JPEG")
        heat = encode(oddest_places(evaluation.detector.score(pixels), HEAT_SIDE))
        return {"frame": base64.b64encode(frame).decode(), "heat": base64.b64encode(heat).decode()}

    parts: list[dict[str, Any]] = [
        {"name": image.path.absolute().relative_to(root).as_posix(), "kind": image.kind, "score": image.score}
        for image in images
    ]
    for part, own in zip(parts, parallel_map(pictures, images[:PICTURED]), strict=False):
        part |= own
    return parts
