"""The published schedule (Adamax, learning rate 0.001, MSE, 50 epochs), as one traced step used by every fit."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from oddspot.frames import Array
from oddspot_zoo.recipes.mobilenet_ae.model import autoencoder

EPOCHS = 50  # this and the learning rate are as published
BATCH = 32  # this and the betas are Keras' defaults
LEARNING_RATE, BETA_1, BETA_2 = 1e-3, 0.9, 0.999


def start_at_mean(model: Any, samples: Array) -> None:
    """Or the few hundred steps of a small training set would go into finding it."""
    model.layers[-1].bias.assign(samples.mean(0))
    model.layers[-1].kernel.assign(model.layers[-1].kernel * 0)


class Trainer:
    """Tracing takes as long as a small fit, so a series of fits shares one traced model, and each starts it afresh."""

    def __init__(self, features: int, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self.model = autoencoder(features)
        self._rng = np.random.default_rng(seed)
        self._learnt = [variable.value for variable in self.model.trainable_variables]
        self._moments = [[tf.Variable(tf.zeros_like(variable)) for _ in range(2)] for variable in self._learnt]
        state = self.model.weights + [moment for pair in self._moments for moment in pair]
        self._start = [(variable, variable.numpy()) for variable in state]
        self._step = tf.function(self._update, autograph=False)

    def fit(self, samples: Array) -> Any:
        """An autoencoder of its own, for scaled [n, features] samples."""
        for variable, value in self._start:
            variable.assign(value)
        start_at_mean(self.model, samples)
        order = np.concatenate([self._rng.permutation(len(samples)) for _ in range(EPOCHS)])
        batches = np.resize(order, (-(-len(order) // BATCH), BATCH))  # one shape, so one trace
        for step, batch in enumerate(batches, 1):
            self._step(samples[batch], np.full(1, BETA_1**step, np.float32))
        self._settle(samples)
        fitted = autoencoder(samples.shape[1])
        fitted.set_weights(self.model.get_weights())
        return fitted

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
