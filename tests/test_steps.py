"""Training as steps on values, and on frames in memory."""

from types import SimpleNamespace

import numpy as np
import pytest

import oddspot
import oddspot_zoo
from helpers import product
from oddspot.frames import decode
from oddspot_export import Layout, TrainingError
from oddspot_export.detector.challenge import challenge
from oddspot_export.detector.writer import write_detector
from oddspot_export.shots import as_shots
from oddspot_zoo.backbones.features import Features
from oddspot_zoo.recipes.fast import Fast
from oddspot_zoo.recipes.features import BLOCKS
from oddspot_zoo.recipes.interface import Job, Needs
from oddspot_zoo.training.holdout import fit_blind
from oddspot_zoo.training.learner import Example, Fitter, Flawed, measure
from oddspot_zoo.training.lessons import read
from oddspot_zoo.training.steps import calibrate, fit


@pytest.fixture(scope="module")
def frames(pills):
    return [decode(path) for path in product(pills)[0]]


@pytest.fixture(scope="module")
def lessons(frames):
    return read(as_shots(frames), Fast(), Layout(), Job())


def test_the_steps_on_frames_in_memory_give_the_file_that_train_gives_from_a_folder(lessons, model, tmp_path):
    candidate = challenge(calibrate(fit(lessons)))
    assert list(tmp_path.iterdir()) == []
    assert write_detector(candidate, tmp_path / "m.onnx").path.read_bytes() == model.read_bytes()


def test_a_step_gives_the_same_whatever_ran_before_it(lessons, frames):
    first = fit(lessons)
    before = calibrate(first)
    fit(read(as_shots(frame[:96] for frame in frames[:10]), Fast(), Layout(), Job(seed=1)))
    assert calibrate(first, rate=0.001).blueprint != before.blueprint
    for again in (calibrate(first), calibrate(fit(lessons))):
        assert again.blueprint == before.blueprint and again.graph == before.graph


def test_the_challenges_frames_reach_neither_the_fit_nor_the_calibration(lessons, frames):
    candidate, learnt = calibrate(fit(lessons)), {example.shot.label for example in lessons.courses[0].examples}
    unseen = {shot.label for shot in candidate.unseen}
    assert len(unseen) == challenge(candidate).blueprint.challenge.frames > 1
    assert sorted([*unseen, *learnt]) == list(range(len(frames)))
    assert len(candidate.blueprint.calibration.held_out) == len(learnt)


def test_train_takes_frames_in_memory_names_them_by_index_and_leaves_them_as_they_were(frames, bad, tmp_path):
    given = [frame.copy() for frame in (*frames[:20], decode(bad), *frames[20:])]
    trained = oddspot_zoo.train(iter(given), tmp_path / "m.onnx", defective=[bad.read_bytes()])
    assert [index for index, _ in trained.odd_images] == [20] and "catches 1 of 1" in " ".join(trained.notes)
    assert all(map(np.array_equal, given[:20] + given[21:], frames, strict=True))
    with pytest.raises(oddspot.FrameError, match=r"frame 6: .*proportions"):
        oddspot_zoo.train([*frames[:6], frames[6][:60]], tmp_path / "m.onnx")
    with pytest.raises(TrainingError, match="there are 4 good images"):
        oddspot_zoo.train(frames[:4], tmp_path / "m.onnx")


@pytest.mark.parametrize("folds", [1, 5])
def test_no_frame_is_calibrated_by_a_fit_that_saw_its_part(folds):
    def memorise(samples):
        """The distance is 0 for a value that it has seen in any form, and 1 for a new one."""
        shown = samples.good, samples.flawed, samples.unflawed, *(samples.defective or ())
        known = np.concatenate([each[BLOCKS] for each in shown])

        def measure(features):
            new = ~np.isin(features[BLOCKS], known) * 1.0
            return new.ravel(), new

        return SimpleNamespace(measure=measure)

    def views(value, count):
        return Features({BLOCKS: np.full((count, 1, 1, 1), value)})

    def example(part):
        return Example(None, part, None, 1, 2, views(part, 3), Flawed(views(part, 1), np.ones((1, 1, 1)), [0]))

    examples = list(map(example, [*range(30), 3, 3, 17]))
    defective = list(map(example, [40, 41, 41, 42]))
    fitter = Fitter(Needs(folds, teachable=folds > 1), memorise)
    blind = fit_blind(fitter, examples, np.random.default_rng(0), defective=defective)
    assert len(blind.good) >= 5 and blind.good.min() == 1
    assert blind.defective.tolist() == [1] * 4
    assert measure(blind.fitted, defective).max() == (0 if fitter.needs.teachable else 1)
