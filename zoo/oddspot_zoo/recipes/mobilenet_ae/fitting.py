"""The published schedule (Adamax, learning rate 0.001, MSE, 50 epochs), as one traced step used by every fit."""

import threading
from functools import lru_cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from oddspot.frames import Array
from oddspot_zoo.recipes.mobilenet_ae.model import autoencoder

EPOCHS = 50  # this and the learning rate are as published
BATCH = 32  # this and the betas are Keras' defaults
LEARNING_RATE, BETA_1, BETA_2 = 1e-3, 0.9, 0.999


_ONE_AT_A_TIME = threading.Lock()


def fit_autoencoder(samples: Array, seed: int) -> Any:
    """A Keras model of its own, for scaled [n, features] samples."""
    with _ONE_AT_A_TIME:
        weights = _trainer(samples.shape[1], seed).fit(samples)
    model = autoencoder(samples.shape[1])
    model.set_weights(weights)
    return model


@lru_cache(maxsize=1)
def _trainer(features: int, seed: int) -> "Trainer":
    """Tracing takes as long as a small fit, so the fits of a cross-validation share it."""
    return Trainer(features, seed)


def start_at_mean(model: Any, samples: Array) -> None:
    """Or the few hundred steps of a small training set would go into finding it."""
    model.layers[-1].bias.assign(samples.mean(0))
    model.layers[-1].kernel.assign(model.layers[-1].kernel * 0)


class Trainer:
    """Each fit starts from the same weights, moments and dropout seed, so none depends on an earlier one."""

    def __init__(self, features: int, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self.model = autoencoder(features)
        self._seed = seed
        self._learnt = [variable.value for variable in self.model.trainable_variables]
        self._moments = [[tf.Variable(tf.zeros_like(variable)) for _ in range(2)] for variable in self._learnt]
        state = self.model.variables + [moment for pair in self._moments for moment in pair]
        self._start = [(variable, variable.numpy()) for variable in state]
        self._step = tf.function(self._update, autograph=False)

    def fit(self, samples: Array) -> list[Array]:
        """The autoencoder's weights for scaled [n, features] samples."""
        for variable, value in self._start:
            variable.assign(value)
        start_at_mean(self.model, samples)
        rng = np.random.default_rng(self._seed)
        order = np.concatenate([rng.permutation(len(samples)) for _ in range(EPOCHS)])
        batches = np.resize(order, (-(-len(order) // BATCH), BATCH))  # one shape, so one trace
        for step, batch in enumerate(batches, 1):
            self._step(samples[batch], np.full(1, BETA_1**step, np.float32))
        self._settle(samples)
        return list(self.model.get_weights())

    def _update(self, batch: tf.Tensor, decay: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self.model(batch, training=True) - batch))
        # Keras' Adamax makes a pass over the weights for each of its terms; this kernel takes half as long.
        settings = {"beta1_power": decay[0], "lr": LEARNING_RATE, "beta1": BETA_1, "beta2": BETA_2, "epsilon": 1e-7}
        gradients = tape.gradient(loss, self._learnt)
        for variable, (mean, peak), gradient in zip(self._learnt, self._moments, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdaMax(var=variable.handle, m=mean.handle, v=peak.handle, grad=gradient, **settings)

    def _settle(self, samples: Array) -> None:
        """Give batch normalisation its exact statistics.

        Its moving averages need about 500 steps, which a small training set never gives them.
        """
        x = samples
        for layer in self.model.layers[:-1]:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.moving_mean.assign(x.mean(0))
                layer.moving_variance.assign(x.var(0))
            x = np.asarray(layer(x))
