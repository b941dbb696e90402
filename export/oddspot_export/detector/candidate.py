"""A detector that is finished but not yet written. Training, wrapping and INT8 each make one."""

from collections.abc import Sequence
from dataclasses import dataclass

from oddspot_export.detector.assemble import Blueprint
from oddspot_export.detector.network import Network
from oddspot_export.shots import Shot


@dataclass(frozen=True)
class Candidate:
    blueprint: Blueprint
    network: Network
    good: Sequence[Shot] = ()
    """Frames for the parity gate. With none, it takes the self-test's probe."""
    unseen: Sequence[Shot] = ()
    """Good frames that neither the fit nor the calibration saw, until the challenge has used them."""
    notes: tuple[str, ...] = ()
    """What the operator should know."""
