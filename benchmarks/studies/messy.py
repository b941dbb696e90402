"""Training folders as people keep them: with defects among the good images, and with each part shot many times."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import oddspot
from oddspot.folders import find_images
from oddspot.frames import Array, decode
from oddspot_export.shots import evenly
from studies.bench import VERDICTS, Bench, Run, verdicts
from studies.tables import Table

DRAWS, SHARE = 3, 0.1
# Shots of each part, and parts.
BURSTS = ((1, 20), (3, 20), (10, 20), (1, 10), (30, 10))
NOISE, SHAKE, FLICKER = 1.5, 0.5, 0.01  # standard deviations: in grey levels, in pixels, and of the gain


def run(bench: Bench) -> list[Table]:
    return [_contaminated(bench), _bursts(bench)]


def _contaminated(bench: Bench) -> Table:
    rows = []
    for product in bench.products:
        good = find_images(product / "train")
        bad = [path for path in find_images(product / "test") if path.parent.name != "good"]
        count, runs, others = round(SHARE * len(good)), [Run(product / "train")], []
        for draw in range(DRAWS):
            rng = np.random.default_rng(draw)
            defects = [bad[index] for index in rng.permutation(len(bad))]
            swaps = dict(zip(rng.permutation(len(good)).tolist(), defects[:count], strict=False))
            folder = _emptied(bench, f"{product.name}-mixed-{draw}")
            for number, path in enumerate(good):
                source = swaps.get(number, path)
                shutil.copyfile(source, folder / f"{number:03}{source.suffix}")
            runs.append(Run(folder))
            others.append(defects[count:])
        clean, *mixed = bench.models(runs)
        kept = [_rejected(model, rest) / _rejected(clean, rest) for model, rest in zip(mixed, others, strict=True)]
        sound = find_images(product / "test/good")
        rejects = sum(_rejected(model, sound) for model in mixed)
        cells = ", ".join(f"{share:.2f}" for share in kept), f"{np.mean(kept):.2f}", f"{rejects}/{DRAWS * len(sound)}"
        rows.append([product.name, f"{count} of {len(good)}", *cells])
    return Table("contaminated", ["Product", "Defective", "Catch kept, three draws", "Mean", "Good rejected"], rows)


def _bursts(bench: Bench) -> Table:
    rows, products = [], bench.products
    for shots, parts in BURSTS:
        runs = []
        for product in products:
            rng, paths = np.random.default_rng(0), find_images(product / "train")
            folder, names = _emptied(bench, f"{product.name}-{parts}x{shots}"), iter(rng.permutation(parts * shots))
            for path in evenly(paths, parts):
                for frame in _shots(decode(path), shots, rng):
                    Image.fromarray(frame.squeeze()).save(folder / f"{next(names):03}.bmp")
            runs.append(Run(folder))
        bench.models(runs)
        results = [bench.evaluate(run, product) for run, product in zip(runs, products, strict=True)]
        rows.append([parts, shots, *verdicts(results)])
    return Table("bursts", ["Parts", "Shots of each", *VERDICTS], rows)


def _shots(frame: Array, count: int, rng: np.random.Generator) -> Iterable[Array]:
    for _ in range(count):
        down, across = rng.normal(0, SHAKE, 2).round()  # whole pixels, which blur nothing
        moved = ndimage.shift(frame, (down, across, 0), order=0, mode="nearest") * rng.normal(1, FLICKER)
        yield (moved + NOISE * rng.standard_normal(frame.shape, np.float32)).round().clip(0, 255).astype(np.uint8)


def _rejected(model: Path, paths: Sequence[Path]) -> int:
    """A model that was refused rejects nothing."""
    results = oddspot.score_files(oddspot.load(model), paths) if model.exists() else ()
    return sum(isinstance(result, oddspot.Result) and result.is_anomalous for _, result in results)


def _emptied(bench: Bench, name: str) -> Path:
    folder = bench.work / "messy" / name / "train"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
