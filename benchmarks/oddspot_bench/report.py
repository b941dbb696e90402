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
from oddspot.folders import StrPath
from oddspot.frames import Array, decode
from oddspot.metadata import MAX_SCORE
from oddspot_bench import metrics
from oddspot_bench.evaluation import Evaluation, Scored
from oddspot_bench.testset import GOOD
from oddspot_export.files import check_output, write_whole
from oddspot_export.pictures import encode, overlay, visible
from oddspot_zoo.catalogue.index import SHELF
from oddspot_zoo.downloads import cache_dir, sha256_of

SHOWN = 6  # escapes, and false rejects: the page must still print on a few sheets
THUMBNAIL = 256  # pixels
BARS = 50  # of the histogram


def write_report(evaluation: Evaluation, path: StrPath) -> Path:
    """Write the page. Its size barely grows with the test set, since only the worst images are shown."""
    path = check_output(path, ".html", ".htm")
    ranked = sorted(evaluation.images, key=lambda image: image.score)
    good, bad = ([image for image in ranked if (image.kind == GOOD) is side] for side in (True, False))
    good_scores, bad_scores = (np.array([image.score for image in side]) for side in (good, bad))
    rejected, caught = metrics.roc(good_scores, bad_scores)
    model = Path(evaluation.model)
    # A zoo's own copy is held to its checksum, so the threshold is set on a pulled one.
    in_zoo = model.is_relative_to(SHELF) or model.is_relative_to(cache_dir())
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}%"
    page = environment.get_template("report.html").render(
        e=evaluation,
        info=evaluation.detector.info,
        name=model.name,
        sha256=sha256_of(model),
        made=f"{date.today()} by oddspot {oddspot.__version__} on {evaluation.detector.engine}",
        bars={"good": _bars(good_scores), "bad": _bars(bad_scores)},
        roc=" ".join(f"{x:.4f},{y:.4f}" for x, y in zip(rejected, caught, strict=True)),
        escapes=_cards(evaluation, bad[:SHOWN]),
        rejects=_cards(evaluation, good[::-1][:SHOWN]),
        in_zoo=in_zoo,
        highest=MAX_SCORE - 1e-4,
        data={
            "good": good_scores.tolist(),
            "kinds": [[image.score for image in bad if image.kind == kind.kind] for kind in evaluation.kinds],
            "threshold": evaluation.threshold,
            "command": f"oddspot threshold {'MODEL.onnx' if in_zoo else shlex.quote(evaluation.model)}",
        },
    )
    write_whole(path, page.encode(errors="replace"))  # a file name need not be valid Unicode
    return path


def _bars(scores: Array) -> list[float]:
    counts = np.histogram(scores, BARS, (0, 1))[0]
    return [float(count) for count in counts / counts.max()]


def _cards(evaluation: Evaluation, images: Sequence[Scored]) -> list[dict[str, Any]]:
    cards = []
    for image in images:
        pixels = decode(image.path)
        pictures = visible(pixels, THUMBNAIL), overlay(pixels, evaluation.detector.score(pixels), THUMBNAIL)
        cards.append(
            {
                "name": os.path.relpath(image.path, evaluation.folder),
                "score": image.score,
                "pictures": [base64.b64encode(encode(picture, "JPEG")).decode() for picture in pictures],
            }
        )
    return cards
