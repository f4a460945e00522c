import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfagents_lite.agents.learning import losses


def t(x):
    return tf.constant(x, tf.float32)


def test_huber_and_its_slope():
    error = t([0.5, -3.0])
    with tf.GradientTape() as tape:
        tape.watch(error)
        loss = losses.huber(error)
    np.testing.assert_allclose(loss, [0.5**2 / 2, 3 - 0.5])
    np.testing.assert_allclose(tape.gradient(loss, error), [0.5, -1])


def test_projection_keeps_mass_on_an_exact_atom_and_beyond_the_ends():
    target = losses.project_distribution(
        t([[0], [5], [0.25]]), t([[1]] * 3), t([-1, 0, 1])
    )
    np.testing.assert_allclose(target, [[0, 1, 0], [0, 0, 1], [0, 0.75, 0.25]])


@given(st.lists(st.floats(-20, 20, width=32), min_size=1, max_size=6))
def test_projection_keeps_the_mass_and_the_clipped_mean(values):
    support = np.linspace(-10, 10, 51, dtype=np.float32)
    uniform = t([[1 / len(values)] * len(values)])
    target = losses.project_distribution(t([values]), uniform, t(support)).numpy()[0]
    assert target.sum() == pytest.approx(1, abs=1e-5)
    assert target @ support == pytest.approx(np.clip(values, -10, 10).mean(), abs=1e-3)


@pytest.mark.parametrize("jit", [False, True])
def test_categorical_loss(jit):
    loss = tf.function(losses.categorical_loss, jit_compile=jit)(
        logits=tf.math.log(t([[0.2, 0.3, 0.5]] * 2)),
        reward=t([0, 0]),
        discount=t([0.5, 0]),
        next_logits=t([[-99, -99, 0]] * 2),
        support=t([-1, 0, 1]),
    )
    # Row 0: the atom at 1 moves to 0.5 and splits evenly. Row 1 is terminal: all at 0.
    np.testing.assert_allclose(
        loss, [-(np.log(0.3) + np.log(0.5)) / 2, -np.log(0.3)], 1e-5
    )


@pytest.mark.parametrize("xla", [False, True])
def test_quantile_loss_and_its_slope(xla):
    @tf.function(jit_compile=xla)
    def loss_and_gradient(quantiles):
        with tf.GradientTape() as tape:
            tape.watch(quantiles)
            loss = losses.quantile_loss(
                quantiles, t([[0.25, 0.75]]), t([[0.5, 3]]), 1.0
            )
        return loss, tape.gradient(loss, quantiles)

    loss, gradient = loss_and_gradient(t([[0, 1]]))
    # Quantile 0.25: errors 0.5 and 3, Huber 0.125 and 2.5, both weighted 0.25.
    # Quantile 0.75: errors -0.5 and 2, Huber 0.125 (weight 0.25) and 1.5 (weight 0.75).
    np.testing.assert_allclose(loss, [0.25 * 2.625 / 2 + (0.03125 + 1.125) / 2])
    slopes = [[-0.25 * (0.5 + 1) / 2, -(0.25 * -0.5 + 0.75 * 1) / 2]]
    np.testing.assert_allclose(gradient, slopes)


def test_quantile_loss_is_divided_by_kappa():
    # Huber with kappa 2 at error 5: 2 * (5 - 1) = 8; weighted 0.5; divided by 2.
    np.testing.assert_allclose(
        losses.quantile_loss(t([[0]]), t([[0.5]]), t([[5]]), 2.0), [2]
    )


def test_the_policy_loss_clips_only_gains():
    loss = losses.clipped_policy_loss(
        t([1.5, 1.5, 0.5, 0.5]), t([2, -2, 2, -2]), t(0.2)
    )
    np.testing.assert_allclose(loss, [-1.2 * 2, 1.5 * 2, -0.5 * 2, 0.8 * 2])


def test_the_value_loss_takes_the_worse_of_clipped_and_unclipped():
    arguments = t([3, -1]), t([0, 0]), t([4, 4])
    np.testing.assert_allclose(losses.value_loss(*arguments, None), [1 / 2, 25 / 2])
    np.testing.assert_allclose(
        losses.value_loss(*arguments, t(0.5)), [3.5**2 / 2, 25 / 2]
    )


def test_advantages_bootstrap_at_a_time_limit_and_never_cross_an_episode():
    # Three environments: truncated, terminated and going on, then a step that pays 100.
    advantages = losses.generalized_advantages(
        reward=np.array([[1.0] * 3, [100] * 3]),
        value=np.array([[2.0] * 3, [0] * 3]),
        next_value=np.array([[10.0] * 3, [0] * 3]),
        terminated=np.array([[False, True, False], [False] * 3]),
        truncated=np.array([[True, False, False], [False] * 3]),
        gamma=0.9,
        gae_lambda=0.5,
    )
    np.testing.assert_allclose(advantages[0], [1 + 9 - 2, 1 - 2, 8 + 0.45 * 100])


def test_critics_regress_on_one_target():
    q = tf.constant([[2.0, 6.0], [1.0, 3.0]])
    # (9 + 1) / 2 and (0 + 4) / 2.
    np.testing.assert_allclose(losses.critic_loss(q, tf.constant([5.0, 1.0])), [5, 2])


def test_sac_pays_for_entropy():
    value, log_prob = tf.constant([8.0]), tf.constant([-4.0])
    assert losses.sac_actor_loss(value, log_prob, 0.5) == -(8 + 0.5 * 4)


def test_td3_bc_divides_values_by_their_mean_size_and_does_not_train_through_it():
    value = tf.constant([6.0, -2.0])
    action, logged = tf.constant([[1.0, 0], [0, 0]]), tf.constant([[0.0, 0], [1, -1]])
    with tf.GradientTape() as tape:
        tape.watch(value)
        loss = losses.td3_bc_loss(value, action, logged, tf.constant(2.0))
    # The mean size is 4, so values count 2 / 4. Distances are means: 1 / 2 and 2 / 2.
    np.testing.assert_allclose(loss, [0.5 - 3, 1 + 1])
    np.testing.assert_allclose(tape.gradient(loss, value), [-0.5, -0.5])


def test_an_expectile_weighs_errors_above_it_more():
    loss = losses.expectile_loss(tf.constant([2.0, -2.0, 0.0]), 0.75)
    np.testing.assert_allclose(loss, [0.75 * 4, 0.25 * 4, 0])


def test_iql_clones_by_the_exponent_of_the_advantage_up_to_100():
    advantage = tf.constant([0.0, np.log(2), -np.log(2), 1e4], tf.float32)
    loss = losses.advantage_weighted_loss(tf.fill([4], -3.0), advantage, 2)
    np.testing.assert_allclose(loss, [3, 4 * 3, 3 / 4, 100 * 3], rtol=1e-5)


def test_cql_charges_for_actions_that_are_valued_above_the_logged_one():
    q = tf.math.log([[1.0, 3.0], [1.0, 3.0]])
    penalty = losses.conservative_penalty(q, tf.constant([0, 1]))
    # log(1 + 3) less log(1), and less log(3).
    np.testing.assert_allclose(penalty, np.log([4, 4 / 3]), rtol=1e-5)


def test_td3_clips_the_noise_and_then_the_action():
    action, noise = tf.constant([[0.0, 0.75, 0.0]]), tf.constant([[-2.0, 0.5, 0.25]])
    np.testing.assert_equal(
        losses.smoothed_action(action, noise, 0.5).numpy(), [[-0.5, 1, 0.25]]
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda row, column: losses.critic_loss(column, column),
        lambda row, column: losses.bootstrap(column, row, column),
        lambda row, column: losses.value_loss(column, row, row, None),
        lambda row, column: losses.clipped_policy_loss(row, row[:1], 0.2),
        lambda row, column: losses.sac_actor_loss(column, row, 1.0),
    ],
)
def test_shapes_that_would_broadcast_by_accident_are_refused(call):
    with pytest.raises(ValueError, match="rank|dimension"):
        call(tf.ones(3), tf.ones([3, 1]))
