"""Several models on one test folder: accuracy, latency and size side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

from oddspot import OddspotError
from oddspot.folders import StrPath
from oddspot.modelfile import ModelFile
from oddspot_bench.charts import Point, accuracy_against_latency
from oddspot_bench.evaluation import Evaluation, evaluate
from oddspot_bench.latency import profile
from oddspot_bench.testset import GOOD, read_test_set
from oddspot_export.files import check_not_input, check_output
from oddspot_export.progress import Progress, silent, track
from oddspot_zoo.catalogue.pulling import resolve


@dataclass(frozen=True)
class Comparison:
    """One model's row."""

    model: str
    evaluation: Evaluation
    latency_ms: dict[str, float]
    """The median on each engine."""
    size: int


def compare(
    models: Sequence[StrPath],
    folder: StrPath,
    plot: StrPath | None = None,
    *,
    threads: int = 1,
    progress: Progress = silent,
) -> list[Comparison]:
    """Evaluate and time each model file or zoo name. `plot` is a `.png` or `.svg` to draw."""
    images = read_test_set(folder)
    if all(image.kind == GOOD for image in images):
        raise OddspotError(f"{folder} holds only good images, and models are compared on defective ones too")
    if plot is not None:
        plot = check_output(plot, ".png", ".svg")
        check_not_input(plot, [path for image in images for path in (image.path, image.mask)])
    files = [ModelFile.read(resolve(model)) for model in models]  # a wrong name fails before the long work
    rows = [
        Comparison(
            str(model),
            evaluate(file.name, folder, pixels=False),
            {timing.engine: timing.p50_ms for timing in profile(file.name, threads=threads)},
            file.size,
        )
        for model, file in track(zip(models, files, strict=True), "Comparing", len(files), progress)
    ]
    if plot is not None:
        points = [
            Point(f"{row.model}, {row.size / 1e6:.1f} MB", row.evaluation.auroc or 0, row.latency_ms) for row in rows
        ]
        accuracy_against_latency(points, f"On {folder}", plot)
    return rows
