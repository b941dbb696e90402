"""The errors of training and export."""

from oddspot.errors import OddspotError


class ExportError(OddspotError):
    """A model could not be converted, or its conversion did not match it. Nothing was written."""


class LayoutError(OddspotError):
    """The regions, mask or other settings for the frame make no sense."""


class TrainingError(OddspotError):
    """These images or settings cannot give a detector."""
