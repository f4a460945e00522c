import keras
import numpy as np
import pytest
import tensorflow as tf

from tfagents_lite.optimizers import CenteredRMSprop, Descent, FusedAdam


def descend(optimizer, gradients, max_grad_norm=None):
    variable = keras.Variable(np.zeros(np.shape(gradients[0]), np.float32))
    descent = Descent(optimizer, [variable], max_grad_norm)
    norms = [descent.apply([tf.constant(g)], tf.constant(0.1)) for g in gradients]
    return variable.numpy(), norms


@pytest.mark.parametrize(
    ("form", "step"),
    [("optax", 0.1 * 2 / (2 + 1)), ("keras", 0.1 * 2 / (2 + 0.001**-0.5))],
)
def test_the_first_adam_step_shows_where_epsilon_sits(form, step):
    value, _ = descend(
        lambda **k: FusedAdam(epsilon=1.0, epsilon_form=form, **k), [2.0]
    )
    assert value == pytest.approx(-step, rel=1e-4)


def test_the_keras_form_follows_keras():
    gradients = [2.0, -1.0, 0.5]
    ours, _ = descend(
        lambda **k: FusedAdam(epsilon=0.01, epsilon_form="keras", **k), gradients
    )
    theirs, _ = descend(lambda **k: keras.optimizers.Adam(epsilon=0.01, **k), gradients)
    assert ours == pytest.approx(theirs, rel=1e-4)


def test_rmsprops_mean_square_starts_at_one():
    value, _ = descend(CenteredRMSprop, [2.0])
    assert value == pytest.approx(
        -0.1 * 2 / np.sqrt(0.95 + 0.05 * 4 - 0.1**2 + 1e-5), rel=1e-5
    )


def test_clipping_rescales_and_reports_the_norm_before():
    value, norms = descend(keras.optimizers.SGD, [[3.0, 4.0]], max_grad_norm=1.0)
    np.testing.assert_allclose(value, [-0.06, -0.08], rtol=1e-6)
    assert norms[0] == 5
