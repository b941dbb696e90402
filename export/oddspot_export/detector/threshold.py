"""Change a model's threshold in place, with no retraining and no new export."""

from dataclasses import replace

from oddspot.errors import OddspotError
from oddspot.folders import StrPath
from oddspot.metadata import ModelInfo, check_threshold
from oddspot.modelfile import ModelFile
from oddspot_export.detector.assemble import Blueprint
from oddspot_export.detector.containers import save, seal


def set_threshold(
    path: StrPath, value: float | None = None, *, false_reject_rate: float | None = None
) -> tuple[ModelInfo, list[str]]:
    """Store `value`, or the threshold that the stored held-out scores give for `false_reject_rate`.

    Returns the new metadata, and a caveat if there were too few images to promise that rate.
    """
    file = ModelFile.read(path)
    info = ModelInfo.of(file)
    calibration = Blueprint.from_info(info).calibration
    if value is None and false_reject_rate is not None:
        calibration = calibration.at_rate(false_reject_rate)
    elif value is not None and false_reject_rate is None:
        calibration = replace(calibration, threshold=check_threshold(value), false_reject_rate=None)
    else:
        raise OddspotError("give either a threshold or a false-reject rate")
    info = replace(info, threshold=calibration.threshold, calibration=info.calibration | calibration.to_json())
    save(seal(file, info))
    return info, calibration.caveats()
