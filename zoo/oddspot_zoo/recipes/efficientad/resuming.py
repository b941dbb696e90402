"""Keep a run's state on disk now and then, so that an interrupted one goes on where it stopped."""

import io
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn

from oddspot_export.errors import TrainingError
from oddspot_export.files import write_whole

SAVE_EVERY_S = 10.0  # the most work that an interruption loses
STEP_BITS = 24  # of each step's seed
MAX_STEPS = 2**STEP_BITS - 1


def check_steps(steps: int) -> None:
    if not 1 <= steps <= MAX_STEPS:
        raise TrainingError(f"steps run from 1 to {MAX_STEPS}, not {steps}")


def seed_step(seed: int, step: int) -> None:
    """So that a resumed run repeats an unbroken one."""
    torch.manual_seed(seed << STEP_BITS | step)


class SavedRun:
    """With no `path`, nothing is kept. A file from a run of another `identity` is ignored."""

    def __init__(self, path: Path | None, identity: str, learners: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.path, self.identity, self.learners, self.optimiser = path, identity, learners, optimiser
        self.saved_at = time.monotonic()

    def resume(self) -> int:
        """The steps that are done already."""
        state: dict[str, Any] = {}
        with suppress(Exception):  # missing or damaged: start afresh
            state = torch.load(self.path, "cpu", weights_only=True) if self.path else {}
        if state.get("identity") != self.identity:
            return 0
        self.learners.load_state_dict(state["learners"])
        self.optimiser.load_state_dict(state["optimiser"])
        return int(state["step"])

    def save(self, step: int, last: bool) -> None:
        if self.path and (last or time.monotonic() - self.saved_at >= SAVE_EVERY_S):
            stream = io.BytesIO()
            parts = {"learners": self.learners.state_dict(), "optimiser": self.optimiser.state_dict()}
            torch.save({"identity": self.identity, "step": step, **parts}, stream)
            write_whole(self.path, stream.getvalue())
            self.saved_at = time.monotonic()
