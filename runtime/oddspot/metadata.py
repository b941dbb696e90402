"""What a model file says about itself. `docs/model-file.md` describes the format."""

import json
import math
import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from oddspot.errors import ModelError, OddspotError, brief
from oddspot.frames import MAX_PIXELS, Array, FrameSpec, Sizes
from oddspot.modelfile import BLANK_CHECKSUM, ModelFile

FORMAT_VERSION = 1
MAX_SCORE = 0.99  # the scale of the published autoencoder, which every recipe shares
# Puts a distance two spreads over the median at a score of 0.25.
KNEE = (1 + math.sqrt(2)) * (MAX_SCORE / 0.25 - 1)

FORMAT_KEY = "oddspot_format"
THRESHOLD_KEY = "oddspot_threshold"
INFO_KEY = "oddspot_info"
CHECKSUM_KEY = "oddspot_sha256"

type Reason = Literal["defect", "foreign-object", "extra-part", "missing-part", "no-picture", "unknown"]

# By their numbers in the graph, where the highest counts. Part of the file format.
REASONS: tuple[Reason, ...] = ("defect", "foreign-object", "extra-part", "missing-part", "no-picture")


class Box(NamedTuple):
    """A rectangle in pixels, from the top left corner."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Region:
    """A named part of the frame. `box` is None where the region follows the part or a ring."""

    name: str
    box: Box | None


@dataclass(frozen=True)
class SelfTest:
    """What the graph must answer to the probe."""

    values: tuple[float, ...]
    tolerance: float


@dataclass(frozen=True)
class Challenge:
    """The smallest drawn spots of which the detector rejected 9 in 10: diameters in the frame's pixels.

    None where even the `largest` were not rejected that often.
    """

    spot: int | None
    edge_spot: int | None
    faint_spot: int | None
    largest: int
    frames: int
    """How many good frames they were drawn on."""
    threshold: float
    """The one at which this was measured."""

    def __str__(self) -> str:
        never = f"not even at {self.largest}"
        edge, faint = (f"from {size}" if size else never for size in (self.edge_spot, self.faint_spot))
        spots = f"9 of 10 drawn spots from {self.spot}" if self.spot else f"under 9 of 10 drawn spots of {self.largest}"
        return f"catches {spots} pixels; at the edge, {edge}; faint ones, {faint}"


@dataclass(frozen=True)
class ModelInfo:
    """A detector's metadata. A verdict takes only the frame and the threshold from it."""

    recipe: str
    frame: FrameSpec
    threshold: float
    licence: str
    origin: str
    precision: str = "fp32"
    regions: tuple[Region, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    preprocessing: dict[str, Any] = field(default_factory=dict, repr=False)
    calibration: dict[str, Any] = field(default_factory=dict, repr=False)
    self_test: SelfTest = field(default=SelfTest((), 0.0), repr=False)
    challenge: Challenge | None = None
    """None in files written before detectors were challenged."""
    baseline: dict[str, Any] | None = field(default=None, repr=False)
    """What training saw, for `Watch`. None in files written before there was one."""
    mm_per_pixel: float | None = None

    def to_properties(self) -> dict[str, str]:
        """The text metadata of a file, its checksum still blank."""
        info = {key: value for key, value in asdict(self).items() if key != "threshold"}
        if sizes := info["frame"].pop("sizes"):  # beside the frame, where older runtimes pass over it
            info["frame_sizes"] = sizes._asdict()
        return {
            FORMAT_KEY: str(FORMAT_VERSION),
            THRESHOLD_KEY: repr(self.threshold),
            INFO_KEY: json.dumps(info, separators=(",", ":"), allow_nan=False),
            CHECKSUM_KEY: BLANK_CHECKSUM,
        }

    @classmethod
    def from_properties(cls, properties: dict[str, str], name: str) -> ModelInfo:
        version = properties.get(FORMAT_KEY)
        if version is None:
            raise ModelError(f"{name} has no oddspot metadata: it is cut off, or needs wrapping by `oddspot export`")
        if version != str(FORMAT_VERSION):
            raise ModelError(
                f"{name} has format version {version!r}, newer than or unknown to this oddspot, "
                f"which reads version {FORMAT_VERSION}: upgrade oddspot"
            )
        try:
            return _parse(json.loads(properties[INFO_KEY]), check_threshold(float(properties[THRESHOLD_KEY])))
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError, OddspotError) as error:
            raise ModelError(f"{name} has damaged metadata ({type(error).__name__}: {brief(error)})") from error

    @classmethod
    def of(cls, file: ModelFile) -> ModelInfo:
        """A file's metadata, once its checksum shows that nothing has changed since it was written."""
        properties = file.properties()
        info = cls.from_properties(properties, file.name)
        stored = properties.get(CHECKSUM_KEY, "")
        if not re.fullmatch("[0-9a-f]{64}", str(stored)) or file.checksum(stored) != stored:
            raise ModelError(f"{file.name} fails its checksum: it was altered or damaged; copy it again")
        return info


def check_threshold(threshold: float) -> float:
    """A threshold that some score can exceed."""
    if not 0 <= threshold < MAX_SCORE:
        raise OddspotError(f"a threshold must be at least 0 and under {MAX_SCORE}, not {threshold}")
    return float(threshold)


def in_spreads(scores: Any) -> Array:
    """How far over the median good part these scores lie."""
    scores = np.clip(np.asarray(scores, float), 1e-9, MAX_SCORE - 1e-9)
    p = KNEE * scores / (MAX_SCORE - scores)
    return np.asarray(p - 1 / p)


def _parse(info: Any, threshold: float) -> ModelInfo:
    sizes = Sizes(*(int(info["frame_sizes"][key]) for key in Sizes._fields)) if "frame_sizes" in info else None
    frame = FrameSpec(**info["frame"], sizes=sizes)
    sized = all(type(side) is int and side > 0 for side in frame.shape) and frame.height * frame.width <= MAX_PIXELS
    if not sized or frame.channels not in (1, 3) or frame.dtype not in ("uint8", "uint16"):
        raise ValueError(f"impossible frame {frame!r}")
    self_test = SelfTest(tuple(map(float, info["self_test"]["values"])), float(info["self_test"]["tolerance"]))
    if not all(map(math.isfinite, (*self_test.values, self_test.tolerance))):
        raise ValueError("the self-test is not finite")
    return ModelInfo(
        recipe=str(info["recipe"]),
        frame=frame,
        threshold=threshold,
        licence=str(info["licence"]),
        origin=str(info["origin"]),
        precision=str(info["precision"]),
        regions=tuple(
            Region(str(region["name"]), None if region["box"] is None else Box(*map(int, region["box"])))
            for region in info["regions"]
        ),
        settings=dict(info["settings"]),
        preprocessing=dict(info["preprocessing"]),
        calibration=dict(info["calibration"]),
        self_test=self_test,
        challenge=None if info.get("challenge") is None else _challenge(info["challenge"]),
        baseline=None if info.get("baseline") is None else dict(info["baseline"]),
        mm_per_pixel=None if info.get("mm_per_pixel") is None else float(info["mm_per_pixel"]),
    )


def _challenge(data: Any) -> Challenge:
    spot, edge, faint = (None if data[key] is None else int(data[key]) for key in ("spot", "edge_spot", "faint_spot"))
    return Challenge(spot, edge, faint, int(data["largest"]), int(data["frames"]), float(data["threshold"]))
