"""The converter and the `mobilenet-ae` recipe, with Keras."""

import shutil

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers

import oddspot
import oddspot_bench
import oddspot_zoo
from helpers import ENGINES, bare, cli, dotted, product, save, texture
from oddspot.frames import decode
from oddspot_export import ExportError, Layout, export
from oddspot_export.detector.calibration import Scale
from oddspot_export.shots import as_shots
from oddspot_zoo.backbones.backbone import MOBILENET_V2
from oddspot_zoo.recipes.interface import Job
from oddspot_zoo.recipes.mobilenet_ae import fitting
from oddspot_zoo.recipes.mobilenet_ae.model import mobilenet
from oddspot_zoo.recipes.mobilenet_ae.recipe import MobileNetAe
from oddspot_zoo.training import steps
from oddspot_zoo.training.lessons import read


def sequential(shape=(32, 32, 3)):
    keras.utils.set_random_seed(0)
    normalise = layers.Normalization(mean=[0.4, 0.5, 0.6], variance=[0.1, 0.2, 0.3])
    head = layers.Dropout(0.5), layers.GlobalAveragePooling2D(), layers.Dense(5)
    return keras.Sequential(
        [keras.Input(shape, name="pixels"), normalise, layers.Conv2D(4, 3, activation="gelu"), *head]
    )


def assert_same(model, path, shape):
    x = np.random.default_rng(5).random(shape, np.float32)
    expected = np.asarray(model(x))
    for engine in ENGINES:
        actual = bare(path, engine, [x])[onnx.load(path).graph.output[0].name]
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("form", ["live", "file", "saved model"])
def test_a_normalization_layer_adds_no_input(tmp_path, form):
    source = model = sequential()
    if form == "file":
        model.save(source := tmp_path / "m.keras")
    elif form == "saved model":
        model.export(source := tmp_path / "saved", verbose=False)
    export(source, tmp_path / "m.onnx")
    assert [port.name for port in onnx.load(tmp_path / "m.onnx").graph.input] == ["pixels"]
    assert_same(model, tmp_path / "m.onnx", (1, 32, 32, 3))


def test_a_functional_model_keeps_its_named_inputs_and_outputs(tmp_path):
    a, b = keras.Input((4,), name="a"), keras.Input((4,), name="b")
    export(keras.Model([a, b], {"sum": a + b, "less": a - b}), tmp_path / "m.onnx")
    outputs = bare(tmp_path / "m.onnx", "onnxruntime", [np.full((1, 4), value, "f") for value in (5, 2)])
    assert {name: value[0, 0] for name, value in outputs.items()} == {"sum": 7, "less": 3}


@pytest.mark.parametrize("name", ["MobileNetV3Small", "EfficientNetV2B0", "ResNet50V2"])
def test_keras_applications(tmp_path, name):
    model = getattr(keras.applications, name)(weights=None, input_shape=(64, 64, 3), include_top=False)
    assert_same(model, export(model, tmp_path / "m.onnx").path, (1, 64, 64, 3))


def test_an_open_shape_is_asked_for_and_the_differences_are_printed(tmp_path):
    sequential((None, None, 3)).save(tmp_path / "m.keras")
    command = "export", tmp_path / "m.keras", "-o", tmp_path / "m.xml"
    assert "--input-shape" in cli(*command, status=1).stderr
    assert "openvino  Keras" in cli(*command, "--input-shape", "1,20,24,3").stdout
    assert "pixels [1, 20, 24, 3]" in cli("profile", tmp_path / "m.xml", "--runs", "3").stdout


def test_an_unsupported_layer_is_named_and_the_old_file_stays(tmp_path):
    model = keras.Sequential([keras.Input((4,)), layers.Lambda(tf.math.digamma, name="exotic")])
    (tmp_path / "m.onnx").write_bytes(b"old")
    with pytest.raises(ExportError, match=r"Digamma, in layer .*exotic"):
        export(model, tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == b"old"


def test_code_in_a_keras_file_is_not_run(tmp_path):
    keras.Sequential([keras.Input((4,)), layers.Lambda(lambda x: x + 1)]).save(tmp_path / "m.keras")
    with pytest.raises(ExportError, match="Lambda"):
        export(tmp_path / "m.keras", tmp_path / "m.onnx")


def test_the_keras_trunk_gives_timms_outputs(data):
    reference = np.load(data / "reference/mobilenetv2_features.npz")
    view = keras.Input((3, 128, 128))
    model = keras.Model(view, mobilenet(view, MOBILENET_V2.load()))
    assert model.layers[-1].name == "block_15_add"
    features = np.asarray(model(reference["image"].transpose(2, 0, 1)[None] / np.float32(255)))
    np.testing.assert_allclose(features[0].transpose(2, 0, 1), reference["block_15"].squeeze(), atol=1e-3)


def test_our_loop_is_keras_own_adamax(monkeypatch):
    monkeypatch.setattr("oddspot_zoo.recipes.mobilenet_ae.model.DROPOUT", 0.0)
    samples = np.random.default_rng(0).random((fitting.BATCH, 20), np.float32)
    trainer = fitting.Trainer(20, 0)
    plain = keras.models.clone_model(trainer.model)
    plain.set_weights(trainer.model.get_weights())
    fitting.start_at_mean(plain, samples)
    monkeypatch.setattr(fitting, "EPOCHS", 5)
    trainer.fit(samples)
    plain.compile(keras.optimizers.Adamax(1e-3), "mse")
    plain.fit(samples, samples, fitting.BATCH, 5, verbose=0)
    np.testing.assert_allclose(trainer.model.layers[-1].kernel, plain.layers[-1].kernel, atol=1e-4)
    assert np.abs(plain.layers[-1].kernel).max() > 1e-3


def test_the_same_lessons_give_the_same_fit_again(pills):
    lessons = read(as_shots(product(pills)[0][:20]), MobileNetAe(side=64), Layout(), Job())
    first, second = steps.fit(lessons), steps.fit(lessons)
    np.testing.assert_array_equal(first.held_out, second.held_out)


def test_the_input_shape_comes_from_a_small_set():
    recipe = MobileNetAe()
    assert len({recipe.view_size(100, width) for width in range(10, 1000)}) <= 11
    assert recipe.view_size(210, 100)[::-1] == recipe.view_size(100, 210) != recipe.view_size(100, 100)


def test_mobilenet_ae_from_images_to_checkpoint_to_int8(pills, good, tmp_path):
    trained = oddspot_zoo.train(pills / "train", tmp_path / "m.onnx", "mobilenet-ae", checkpoint=tmp_path / "run")
    result = oddspot_bench.evaluate(trained.path, pills)
    assert result.auroc > 0.97 and result.false_rejects.count <= 2 and result.pixel_auroc > 0.8
    assert {(each.engine, each.reference) for each in trained.parity} == {(name, "Keras") for name in ENGINES}
    frame = dotted(decode(good), 70, 120)
    score = oddspot.load(trained.path).score(frame).score
    again = export(shutil.move(tmp_path / "run", tmp_path / "moved"), tmp_path / "again.onnx")
    assert oddspot.load(again.path).score(frame).score == pytest.approx(score, abs=1e-5)
    small = export(trained.path, tmp_path / "int8.onnx", precision="int8", images=pills / "train")
    assert oddspot.load(small.path).score(frame).is_anomalous


def test_finely_textured_frames_score_as_in_keras(tmp_path):
    rng = np.random.default_rng(0)
    folder = save(tmp_path / "good", (texture(rng, 640, 640) for _ in range(10)))
    options = {"side": 64, "false_reject_rate": 1e-3, "checkpoint": tmp_path / "run"}
    trained = oddspot_zoo.train(folder, tmp_path / "m.onnx", "mobilenet-ae", **options)
    frames = np.stack([texture(rng, 640, 640), dotted(texture(rng, 640, 640), 200, 300, 60)])
    # The gate takes its views from the graph's own preprocessing. These are shrunk without it.
    views = frames.reshape(2, 64, 10, 64, 10, 3).mean((2, 4)).transpose(0, 3, 1, 2) / 255
    distances, _ = keras.saving.load_model(tmp_path / "run/network.keras")(views)
    expected = Scale(*trained.info.calibration["score"])(distances)
    for engine in ENGINES:
        results = [oddspot.load(trained.path, engine).score(frame) for frame in frames]
        assert [result.score for result in results] == pytest.approx(expected, abs=1e-3)
        assert [result.is_anomalous for result in results] == [False, True]
