"""A line that has changed a little since training: good parts still pass, and changed parts still fail."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import oddspot_zoo
from helpers import allowed, product, rejected
from oddspot.frames import FrameSpec, decode
from oddspot.metadata import Box
from oddspot_export.preprocess.plan import Plan
from oddspot_zoo.training.copies import disturbed
from oddspot_zoo.training.flaws import flawed
from studies.changes import CHANGES


@pytest.fixture(scope="module")
def nuts(data, tmp_path_factory):
    """A model, and good frames that it has not seen."""
    training, _, _ = product(data / "suite/hazelnut")
    model = oddspot_zoo.train([decode(path) for path in training[::2]], tmp_path_factory.mktemp("nuts") / "m.onnx").path
    return model, [decode(path) for path in training[1:60:2]]


@pytest.mark.parametrize("change", CHANGES)
def test_good_parts_pass_and_defects_fail_after_a_small_change(nuts, data, change):
    model, good = nuts
    defective = [decode(path) for path in product(data / "suite/hazelnut")[2][::6]]
    assert rejected(model, map(CHANGES[change], good)) <= allowed(len(good), 0.03)
    assert rejected(model, map(CHANGES[change], defective)) >= 0.88 * len(defective)


def recoloured(frame, gains):
    """The part alone, which is whatever differs from the frame's corner."""
    part = ndimage.binary_fill_holes(np.abs(frame - np.median(frame[:8, :8], (0, 1))).max(2) > 40)
    return np.where(part[..., None], frame * np.float32(gains), frame).round().clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("gains", [(0.85, 0.85, 0.85), (1, 0.9, 1), (0.9, 1, 1.1)], ids=["darker", "pink", "blue"])
def test_a_part_that_is_darker_or_of_another_hue_is_a_defect_although_the_lamp_may_be(model, pills, gains):
    good = [decode(path) for path in product(pills)[1]]
    assert rejected(model, [recoloured(frame, gains) for frame in good]) >= 0.88 * len(good)
    assert rejected(model, map(CHANGES["lamp 10% dimmer"], good)) <= allowed(len(good), 0.03)


sides, seeds = st.integers(8, 300), st.integers(0, 2**32 - 1)


@given(sides, sides, st.sampled_from([1, 3]), st.sampled_from(["uint8", "uint16"]), seeds)
def test_a_disturbed_copy_is_a_frame_of_the_same_camera_and_about_as_bright(height, width, channels, dtype, seed):
    top = 255 if dtype == "uint8" else 4095
    frame = np.full((height, width, channels), top // 2, dtype)
    plan = Plan(FrameSpec.of(frame), (32, 32), (0, top), (Box(0, 0, width, height),))
    copy = disturbed(frame, plan, np.random.default_rng(seed))
    assert FrameSpec.of(copy) == plan.frame and (frame == top // 2).all()
    assert 0.33 * top < copy.min() <= copy.max() < 0.67 * top


@given(st.sampled_from([32, 48, 176]), st.sampled_from([32, 176, 512]), st.booleans(), seeds)
def test_flaws_are_marked_where_they_are_drawn_and_keep_a_grey_view_grey(height, width, grey, seed):
    rng = np.random.default_rng(seed)
    view = np.broadcast_to(rng.random((1 if grey else 3, height, width), np.float32), (3, height, width))
    drawn, marks = flawed(view, rng)
    changed = np.abs(drawn - view).max(0)
    assert changed.any() and not changed[marks == 0].any() and (marks >= 0).all()
    assert -1e-6 <= drawn.min() <= drawn.max() <= 1 + 1e-6
    assert np.ptp(drawn, axis=0).any() != grey
