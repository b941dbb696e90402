"""Follow a stream of results, and say when the line is no longer the one that the model was trained on."""

import math
from collections import Counter, deque
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddspot.detector import Detector
from oddspot.drift import BLOCK, Baseline, Changes, Glance
from oddspot.errors import ModelError
from oddspot.result import Result

type Cause = Literal["brightness", "colour", "focus", "position", "frozen", "scores"]

_CAUSES: tuple[Cause, ...] = "brightness", "colour", "colour", "focus", "position"  # of each of the `Changes`

PATIENCE = 4  # blocks in a row that raise an alarm, or end one: a few odd parts do neither
FROZEN = 10  # equal frames in a row. A live sensor's noise makes even two rare
BACK = 0.7  # of its limit: where a reading ends its alarm, so that one near the limit raises only one
MAX_REJECTS = BLOCK // 2  # in a block whose scores count: more may be a run of real defects


@dataclass(frozen=True)
class Alarm:
    cause: Cause
    message: str
    """What has changed and what to do, for an operator."""
    frame: int
    """How many results the watch had seen by then."""


class Watch:
    """For one camera's results, in their order and from one thread. Its memory does not grow."""

    def __init__(self, detector: Detector) -> None:
        stored = detector.info.baseline
        if stored is None:
            raise ModelError(f"{detector.name} is too old to record what training saw: train it again to watch it")
        self._baseline, self._high_score = Baseline.from_json(stored), float(stored["high_score"])
        self._seen = 0
        self._block: list[Glance] = []
        self._passed: list[float] = []  # the scores of those of its frames
        self._latest: deque[int] = deque(maxlen=FROZEN)
        self._active: dict[Cause, Alarm] = {}
        self._against: Counter[Cause] = Counter()  # blocks in a row that contradict each cause's state

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """Those that have begun and not yet ended."""
        return tuple(self._active.values())

    def see(self, result: Result) -> tuple[Alarm, ...]:
        """Take the next result. Returns the alarms that begin with it, which is usually none."""
        glance, before = result.glance, set(self._active)
        self._seen += 1
        self._latest.append(hash((result.score, glance.thumbnail.tobytes())))
        if self._latest.count(self._latest[-1]) == FROZEN:
            self._raise("frozen", f"The last {FROZEN} frames are identical: check the camera and its cable.")
        else:
            self._active.pop("frozen", None)
            # An empty belt says nothing of the camera.
            if result.reason != "missing-part":
                self._block.append(glance)
                self._passed += [] if result.is_anomalous else [result.score]
        if len(self._block) == BLOCK:
            self._judge_block()
        return tuple(alarm for cause, alarm in self._active.items() if cause not in before)

    def _judge_block(self) -> None:
        glances, passed = self._block, self._passed
        self._block, self._passed = [], []
        found = _drifts(Changes.between(self._baseline.usual, Glance.mean(glances)), self._baseline, self._active)
        for cause, message in found.items():
            self._vote(cause, message)
        if len(passed) >= BLOCK - MAX_REJECTS and not any(found.values()):  # or the cause is named already
            creeping = (score := float(np.median(passed))) > self._high_score
            advice = f"Passing parts now score {score:.2f}, unusually high: check the product and the lens, or retrain."
            self._vote("scores", advice if creeping else None)

    def _vote(self, cause: Cause, message: str | None) -> None:
        agrees = (message is not None) == (cause in self._active)
        self._against[cause] = 0 if agrees else self._against[cause] + 1
        if self._against[cause] == PATIENCE:
            self._against[cause] = 0
            if message is None:
                del self._active[cause]
            else:
                self._raise(cause, message)

    def _raise(self, cause: Cause, message: str) -> None:
        self._active.setdefault(cause, Alarm(cause, message, self._seen))


def _drifts(changes: Changes, baseline: Baseline, active: Container[Cause]) -> dict[Cause, str | None]:
    """For each cause, what to say if it lies past its limits."""
    limits = zip(_CAUSES, baseline.low, changes, baseline.high, strict=True)
    out = {cause for cause, low, value, high in limits if not low <= value / (BACK if cause in active else 1) <= high}
    light = f"{abs(math.expm1(changes.brightness)):.0%} {'darker' if changes.brightness < 0 else 'brighter'}"
    colour = f"red by {math.expm1(changes.red):+.0%} and blue by {math.expm1(changes.blue):+.0%}"
    focus = "softer" if changes.focus < 0 else "sharper or noisier"
    messages: dict[Cause, str] = {
        "brightness": f"The picture is {light} than in training: check the lamp and the exposure.",
        "colour": f"Colours have shifted, {colour}: check the lamp and the white balance.",
        "focus": f"The picture is {focus} than in training: clean the lens, and check focus and gain.",
        "position": f"The picture has moved by {changes.position:.0%}: check the camera's mount and the fixture.",
    }
    return {cause: message if cause in out else None for cause, message in messages.items()}
