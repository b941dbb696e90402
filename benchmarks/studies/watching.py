"""How soon `Watch` names each drift, how often it is wrong, and what it costs. Run it on an idle machine."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

import oddspot
from oddspot.archive import parallel_map
from oddspot.folders import find_images
from oddspot.frames import decode
from studies.bench import Bench, Run
from studies.changes import DRIFTS
from studies.tables import Table

STEADY_FRAMES, LEAD_IN, SOON = 10_000, 43, 50
MOST_IMAGES = 40  # of a product, for each stream


def run(bench: Bench) -> list[Table]:
    rows = []
    for name, products in (("the suite", bench.products), ("the wild set", bench.wild)):
        models = bench.models(Run(product / "train") for product in products)
        found = [_follow(oddspot.load(model), product) for model, product in zip(models, products, strict=True)]
        cells = []
        for cause in (*DRIFTS, "frozen"):
            delays = [each[cause] for each in found if cause in each]
            named = [delay for delay in delays if delay <= SOON]
            cells.append(f"{len(named)} of {len(delays)}" + (f", by frame {max(named):.0f}" if named else ""))
        wrong = (sum(each[key] for each in found) for key in ("steady", "defects"))
        rows.append([name, *cells, *wrong, f"{max(each['cost'] for each in found):.1%}"])
    header = ["Products", *DRIFTS, "frozen", "Alarms when steady", "Camera alarms on defects", "Time, at most"]
    return [Table("watch", header, rows)]


def _follow(detector: oddspot.Detector, product: Path) -> dict[str, float]:
    rng, paths = np.random.default_rng(0), find_images(product / "test")
    good = [decode(path).squeeze() for path in paths if path.parent.name == "good"]
    start = time.perf_counter()
    steady = [detector.score(frame) for frame in good]
    frame_s = (time.perf_counter() - start) / len(good)

    def stream(results: Sequence[oddspot.Result], count: int) -> list[oddspot.Result]:
        return [results[index] for index in rng.integers(len(results), size=count)]

    def alarms(later: Iterable[oddspot.Result]) -> list[oddspot.Alarm]:
        watch = oddspot.Watch(detector)
        return [alarm for result in (*stream(steady, LEAD_IN), *later) for alarm in watch.see(result)]

    def delay(cause: str, later: Iterable[oddspot.Result]) -> float:
        return min((alarm.frame - LEAD_IN for alarm in alarms(later) if alarm.cause == cause), default=np.inf)

    start = time.perf_counter()
    found: dict[str, float] = {"steady": len(alarms(stream(steady, STEADY_FRAMES - LEAD_IN)))}
    found["cost"] = (time.perf_counter() - start) / STEADY_FRAMES / frame_s
    for cause, change in DRIFTS.items():
        if cause != "colour" or detector.info.frame.channels > 1:
            changed = list(parallel_map(detector.score, map(change, good[:: 1 + len(good) // MOST_IMAGES])))
            found[cause] = delay(cause, stream(changed, SOON))
    found["frozen"] = delay("frozen", steady[:1] * SOON)
    defects = list(parallel_map(detector.score, [path for path in paths if path.parent.name != "good"]))
    found["defects"] = sum(alarm.cause != "scores" for alarm in alarms(defects))  # kind by kind, as they are filed
    return found
