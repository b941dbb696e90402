"""A detector that is finished but not yet written. Training, wrapping and INT8 each make one."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx

from oddspot.metadata import ModelInfo
from oddspot.modelfile import ModelFile
from oddspot_export.detector.assemble import Blueprint, assemble, networks_of
from oddspot_export.detector.network import Network
from oddspot_export.graph.builder import parse_onnx
from oddspot_export.shots import Shot


@dataclass(frozen=True)
class Candidate:
    blueprint: Blueprint
    networks: Sequence[Network]
    """One for each of the plan's groups, which is usually one."""
    good: Sequence[Shot] = ()
    """Frames for the parity gate. With none, it takes the self-test's probe."""
    unseen: Sequence[Shot] = ()
    """Good frames that neither the fit nor the calibration saw, until the challenge has used them."""
    notes: tuple[str, ...] = ()
    """What the operator should know."""

    @classmethod
    def of(cls, file: ModelFile) -> Candidate:
        """An ONNX detector that was written, in its parts again."""
        blueprint = Blueprint.from_info(ModelInfo.of(file))
        return cls(blueprint, [Network.of(network) for network in networks_of(parse_onnx(file), blueprint.plan)])

    @property
    def graph(self) -> onnx.ModelProto:
        return assemble(self.blueprint, [network.model for network in self.networks])
