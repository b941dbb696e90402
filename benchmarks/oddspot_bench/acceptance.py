"""Whether a test proves that a model meets a specification, proves that it does not, or is too small to tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddspot import OddspotError

type Verdict = Literal["pass", "fail", "too few images to tell"]

RISK = 0.05  # of a wrong pass, and of a wrong fail
MOST_IMAGES = 10_000_000


@dataclass(frozen=True)
class Requirement:
    """One limit on a rate, and what the test says of it."""

    name: str
    limit: float
    count: int
    total: int
    bounds: tuple[float, float]
    """The true rate is over the first, and under the second, each with 95% confidence (Clopper and Pearson's)."""
    verdict: Verdict
    images_needed: int | None
    """To pass, if the rate stayed as it is. None if no number would do."""

    @classmethod
    def of(cls, name: str, limit: float, count: int, total: int) -> Requirement:
        from scipy.special import betaincinv  # slow to import

        low = float(betaincinv(count, total - count + 1, RISK)) if count else 0.0
        high = float(betaincinv(count + 1, total - count, 1 - RISK)) if count < total else 1.0
        verdict: Verdict = "pass" if high <= limit else "fail" if low > limit else "too few images to tell"
        rate = count / total if total else 0.0
        sizes = np.unique(np.geomspace(1, MOST_IMAGES, 4000).round())
        enough = sizes[betaincinv(rate * sizes + 1, (1 - rate) * sizes, 1 - RISK) <= limit]
        return cls(name, limit, count, total, (low, high), verdict, int(enough[0]) if len(enough) else None)

    def __str__(self) -> str:
        found = f"At most {100 * self.limit:g}% {self.name}: {self.verdict}. With {self.count} of {self.total},"
        if self.verdict == "pass":
            return f"{found} the true rate is under {self.bounds[1]:.2%}."
        if self.verdict == "fail":
            return f"{found} the true rate is over {self.bounds[0]:.2%}."
        more = f"about {self.images_needed}" if self.images_needed else "no number of"
        return (
            f"{found} the true rate may be {self.bounds[0]:.2%} to {self.bounds[1]:.2%}; {more} such images would pass."
        )


@dataclass(frozen=True)
class Acceptance:
    verdict: Verdict
    requirements: tuple[Requirement, ...]

    @classmethod
    def of(cls, requirements: Sequence[Requirement]) -> Acceptance:
        """The worst of their verdicts."""
        order: list[Verdict] = ["pass", "too few images to tell", "fail"]
        return cls(max((each.verdict for each in requirements), key=order.index), tuple(requirements))


def check_limit(limit: float | None) -> None:
    if limit is not None and not 0 <= limit < 1:
        raise OddspotError(f"a limit is a share from 0 up to 1 (0.01 is 1%), not {limit}")
