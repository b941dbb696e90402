"""100,000 frames of mixed sizes through one detector on 8 threads."""

import numpy as np
import psutil

import oddspot
from oddspot.archive import parallel_map
from oddspot.engines import ENGINES
from oddspot_zoo.demo.drawn import draw_product, pill
from studies.bench import Bench, Run
from studies.tables import Table

FRAMES, WARM_UP, THREADS = 100_000, 5_000, 8


def run(bench: Bench) -> list[Table]:
    draw_product("pill", bench.work / "soak", train=30, good=0, each=0)
    # The smallest network: leaks and races live in the code round it.
    (model,) = bench.models([Run(bench.work / "soak/train", options={"side": 64})])
    rng = np.random.default_rng(0)
    frames = [pill(rng, "speck" if side % 3 else "good", side)[0] for side in range(64, 257)]
    rows = []
    for engine in ENGINES:
        detector = oddspot.load(model, engine)
        serial = [detector.score(frame).score for frame in frames]
        order = rng.integers(len(frames), size=FRAMES)
        results = parallel_map(detector.score, (frames[index] for index in order), THREADS)
        differing, resident = 0, []
        for done, (index, result) in enumerate(zip(order, results, strict=True), 1):
            differing += result.score != serial[index]
            if done % WARM_UP == 0:
                resident.append(psutil.Process().memory_info().rss / 1e6)
        rows.append([engine, done, differing, round(resident[0]), f"{max(resident) / resident[0] - 1:.1%}"])
    return [Table("soak", ["Engine", "Frames", "Scores unlike serial", "MB after warm-up", "Most growth"], rows)]
