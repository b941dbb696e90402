"""What fewer training images cost."""

from studies.bench import VERDICTS, Bench, Run, verdicts
from studies.tables import Table

COUNTS = (10, 20, 50, 100)
PRODUCTS = ("bottle", "hazelnut", "transistor")  # each has 100 images or more


def run(bench: Bench) -> list[Table]:
    three = [bench.data / "suite" / name for name in PRODUCTS]
    cases = [("mobilenet-ae", count, [product]) for product in three for count in COUNTS]
    cases += [("fast", count, bench.products) for count in (5, 10, 20)]
    runs = [[Run(bench.subset(each / "train", count), recipe) for each in group] for recipe, count, group in cases]
    bench.models(run for group in runs for run in group)
    rows = [
        [
            recipe,
            group[0].name if len(group) == 1 else "the suite",
            count,
            *verdicts([bench.evaluate(run, product) for run, product in zip(own, group, strict=True)]),
        ]
        for (recipe, count, group), own in zip(cases, runs, strict=True)
    ]
    return [Table("fewshot", ["Recipe", "Product", "Images", *VERDICTS], rows)]
