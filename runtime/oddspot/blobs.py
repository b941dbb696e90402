"""The connected patches of a small mask.

SciPy has this, but would make the runtime's install half as large again, and its import would delay the first reject.
"""

from collections.abc import Iterator

import numpy as np

from oddspot.frames import Array


def blobs(mask: Array) -> Iterator[Array]:
    """The flat indices of each patch whose cells join along a side, in the order of their first cells."""
    runs = np.cumsum(_run_starts(mask)).reshape(mask.shape) - 1
    contacts = _run_starts(mask[:-1] & mask[1:])
    leaders = list(range(runs[-1, -1] + 1))

    def leader(run: int) -> int:
        while leaders[run] != run:
            leaders[run] = leaders[leaders[run]]
            run = leaders[run]
        return run

    for upper, lower in zip(runs[:-1][contacts].tolist(), runs[1:][contacts].tolist(), strict=True):
        first, second = sorted((leader(upper), leader(lower)))
        leaders[second] = first

    if leaders:
        labels = np.array([leader(run) for run in range(len(leaders))])[runs[mask]]
        order = np.argsort(labels, kind="stable")
        yield from np.split(np.flatnonzero(mask)[order], np.flatnonzero(np.diff(labels[order])) + 1)


def _run_starts(mask: Array) -> Array:
    """True at the first cell of each unbroken stretch of a row."""
    return np.asarray(mask & ~np.pad(mask, ((0, 0), (1, 0)))[:, :-1])
