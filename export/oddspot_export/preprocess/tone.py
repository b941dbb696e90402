"""The grey-level steps of the X-ray chain: limit the range, gamma, denoise, adaptive binarisation."""

import math

import numpy as np

from oddspot_export.graph.builder import Graph
from oddspot_export.preprocess.plan import Plan

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(1, 3, 1, 1)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32).reshape(1, 3, 1, 1)
NEIGHBOURHOOD = 5.0  # standard deviation of the Gaussian that a pixel is compared with, in the view's pixels
STEP = 0.01  # how much darker or brighter than that counts
RAMP_FROM = 0.75  # in steps: from here to as far past one step, a pixel turns from grey to black or white
GAMMA_FLOOR = 1e-4  # under gamma 1, the slope at 0 is infinite
BLUR_REACH = 2.5  # in standard deviations: holds 99% of a Gaussian


def tone(graph: Graph, views: str, plan: Plan) -> str:
    """Apply the steps that the plan asks for, and give grey views three channels."""
    channels = plan.frame.channels
    if plan.clip or plan.gamma != 1:
        views = graph.Clip(views, 0.0, 1.0)
    if plan.gamma != 1:
        views = graph.Pow(graph.Add(views, GAMMA_FLOOR), float(plan.gamma))
    if plan.denoise:
        views = _blur(graph, views, channels, plan.denoise)
    if plan.binarise:
        # Black where darker than the surroundings, white where brighter: contaminants come in both kinds.
        # The steps are steep ramps, so that rounding cannot flip a pixel on one engine only.
        detail = graph.Mul(graph.Sub(views, _blur(graph, views, channels, NEIGHBOURHOOD)), 1 / STEP)
        bright = graph.Clip(graph.Sub(detail, RAMP_FROM), 0.0, 0.5)
        dark = graph.Clip(graph.Add(detail, RAMP_FROM + 0.5), 0.0, 0.5)
        views = graph.Add(bright, dark)
    return views if channels == 3 else graph.Concat(views, views, views, axis=1)


def _blur(graph: Graph, views: str, channels: int, sigma: float) -> str:
    radius = math.ceil(BLUR_REACH * sigma)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 0.1)) ** 2)
    kernel = np.tile(bell / bell.sum(), (channels, 1, 1, 1))
    padded = graph.Pad(views, [0, 0, radius, radius] * 2, mode="edge")
    return graph.Conv(graph.Conv(padded, kernel, group=channels), kernel.swapaxes(2, 3), group=channels)
