"""Batched simulators: what `make_env` makes of them, and what it refuses."""

import functools

import batched_toys as toys
import gymnasium as gym
import numpy as np
import pytest
from batched_toys import DISABLED, MODES, NEXT_STEP, SAME_STEP, Batched
from gymnasium import spaces

from tfagents_lite import errors
from tfagents_lite.envs import (
    ActionMaskFromInfo,
    ActionMaskFromMethod,
    infos,
    make_env,
)
from tfagents_lite.envs.backends.vector import VectorBackend

ENDLESS = [[(10**6, "terminated")]]


def started(env, num_envs=2, **options):
    envs = make_env(env, num_envs, batched=True, **options)
    envs.reset(0)
    return envs


def play(envs, calls):
    """Returns the steps, and the games as (env, length, truncated)."""
    steps, games = [], []
    for _ in range(calls):
        steps.append(envs.step(np.zeros(envs.num_envs, int)))
        games += [(game.env, game.length, game.truncated) for game in envs.finished]
    return steps, games


def changing(change, mode=NEXT_STEP):
    """Returns a simulator whose `step` returns `change(*results)`."""

    class Changed(Batched):
        def step(self, actions):
            return change(*super().step(actions))

    return functools.partial(Changed, mode=mode)


def test_the_row_that_only_resets_pays_and_marks_nothing():
    envs = started(Batched, 1, kwargs={"script": [[(3, "terminated")]]})
    steps, games = play(envs, 8)

    def column(name):
        return [getattr(step, name).item() for step in steps]

    assert column("valid") == [1, 1, 1, 0] * 2
    assert column("first") == [1, 0, 0, 0] * 2
    assert column("terminated") == [0, 0, 1, 0] * 2
    assert column("reward") == [1, 2, 3, 0] * 2
    assert games == [(0, 3, False)] * 2


def test_an_id_is_batched_if_it_has_no_other_entry_point_or_if_asked():
    def is_batched(env, **options):
        return isinstance(make_env(env, **options).backend, VectorBackend)

    assert is_batched("batched_toys:Batched-v0")
    assert is_batched("CartPole-v1", batched=True) and not is_batched("CartPole-v1")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("simulator", [Batched, toys.gymnasiums])
def test_an_info_describes_the_step_and_never_the_reset(simulator, mode):
    envs, seen = started(simulator, kwargs={"mode": mode}), []
    while len(seen) < 7:
        play(envs, 1)
        values, present = envs.info("t")
        if present[0]:
            seen.append(values[0])
            assert envs.outcome.infos[0] == {"t": values[0]}
    assert seen == [1, 2, 3, 1, 1, 2, 3]


def test_an_info_may_be_nested_partial_or_one_for_all():
    info = {
        "cost": {"fuel": np.float32([[1], [2]]), "_fuel": np.array([False, True])},
        "level": 3,
        "maybe": np.array([None, 4]),
        "name": np.array(["a", "b"]),
    }
    batch = infos.Batched(info, 2, None)
    np.testing.assert_equal(tuple(batch.column("cost/fuel")), ([1, 2], [False, True]))
    np.testing.assert_equal(tuple(batch.column("level")), ([3, 3], [True, True]))
    np.testing.assert_equal(batch.column("maybe").values, [np.nan, 4])
    assert not batch.column("absent").present.any()
    with pytest.raises(
        errors.UserError, match="names 'name', which is .* not a number"
    ):
        batch.column("name")


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [
        ("CartPole-v1", {}),
        (Batched, {"mode": DISABLED, "script": ENDLESS}),
        *((toys.gymnasiums, {"mode": mode, "script": ENDLESS * 2}) for mode in MODES),
    ],
)
def test_max_episode_steps_truncates(env, kwargs):
    steps, games = play(started(env, kwargs=kwargs, max_episode_steps=3), 7)
    assert games == [(0, 3, True), (1, 3, True)] * 2
    if kwargs:
        assert steps[2].next_observation["place"][:, 2].tolist() == [3, 3]
        assert steps[3].observation["place"][:, 1:].tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize("mode", MODES)
def test_a_step_cap_cuts_off_endless_games_beside_ones_that_end(mode):
    kwargs = {"mode": mode, "script": [*ENDLESS, [(1, "terminated")]]}
    steps, games = play(started(Batched, kwargs=kwargs, step_cap=4), 8)
    assert games == [(1, 1, False), (0, 4, True)] * 2
    assert [step.valid[1] for step in steps] == [1, 0, 0, 0] * 2
    assert [step.first[1] for step in steps] == [1, 0, 0, 0] * 2


def test_a_round_starts_alike_whichever_policy_played_the_last():
    def second_start(actions):
        envs = started("CartPole-v1", step_cap=100)
        first = envs.observation
        while envs.step(np.array(next(actions))) and not envs.first.all():
            pass
        assert not np.array_equal(first, envs.observation)
        return envs.observation

    wobbly = iter([[0, 0], [1, 0]] * 50)
    np.testing.assert_equal(second_start(iter([[1, 1]] * 100)), second_start(wobbly))


def test_a_restore_closes_the_open_games_and_starts_new_ones():
    envs = started("CartPole-v1")
    starts = [envs.observation]
    for _ in range(2):
        play(envs, 2)
        assert envs.restore(envs.state()).all() and envs.first.all()
        starts.append(envs.observation)
    assert len(np.unique(starts, axis=0)) == 3


def test_a_lost_life_ends_the_learners_episode_but_a_reset_does_not():
    class Mortal(Batched):
        def step(self, actions):
            *results, _ = super().step(actions)
            return *results, {
                "lives": np.array([1, 5, 4, 4])[self.place[:, 2].astype(int)]
            }

    kwargs = {"script": [[(3, "terminated")]]}
    steps, games = play(
        started(Mortal, 1, kwargs=kwargs, terminal_on_life_loss=True), 4
    )
    assert [step.terminated.item() for step in steps] == [0, 1, 1, 0]
    assert games == [(0, 3, False)]


class MaskElsewhere(toys.Single):
    observation_space = toys.SPACE["place"]

    def action_masks(self):
        return [self.t % 2 == 0, True]

    def reset(self, **arguments):
        return super().reset()[0]["place"], {"action_mask": self.action_masks()}

    def step(self, action):
        shown, reward, terminated, truncated, _ = super().step(action)
        info = {} if terminated else {"action_mask": self.action_masks()}
        return shown["place"], reward, terminated, truncated, info


def masked_elsewhere(num_envs, mode):
    factories = [functools.partial(MaskElsewhere, x, 0) for x in toys.SCRIPT]
    return gym.vector.SyncVectorEnv(factories, autoreset_mode=mode)


@pytest.mark.parametrize(
    ("wrapper", "mode"),
    [(ActionMaskFromInfo, mode) for mode in MODES]
    + [(ActionMaskFromMethod, NEXT_STEP), (ActionMaskFromMethod, DISABLED)],
)
def test_the_mask_wrappers_have_a_batched_form(wrapper, mode):
    envs = started(masked_elsewhere, kwargs={"mode": mode}, wrappers=[wrapper])
    for step in play(envs, 12)[0]:
        for shown, rows in (
            (step.observation, step.valid),
            (step.next_observation, ~step.terminated),
        ):
            expected = [[t % 2 == 0, 1] for t in shown["observation"][rows, 2]]
            assert shown["action_mask"][rows].tolist() == expected


def test_a_mask_that_nothing_reads_gets_a_warning(caplog):
    started(masked_elsewhere, kwargs={"mode": NEXT_STEP})
    assert "Bind make_env.wrappers = [@ActionMaskFromMethod]" in caplog.text


def test_vector_wrappers_and_gymnasiums_transforms_apply_in_order():
    doubled = functools.partial(
        gym.wrappers.vector.TransformReward, func=lambda r: 2 * r
    )
    clipped = functools.partial(gym.wrappers.ClipReward, min_reward=0, max_reward=5)
    wrappers = [doubled, clipped, gym.wrappers.FlattenObservation]
    envs = started(toys.gymnasiums, kwargs={"mode": NEXT_STEP}, wrappers=wrappers)
    assert [step.reward[0] for step in play(envs, 3)[0]] == [2, 4, 5]
    assert envs.observation.shape == (2, 5)


def test_arrays_of_another_framework_are_converted_both_ways():
    pytest.importorskip("array_api_compat")
    jnp = pytest.importorskip("jax.numpy")

    class InJax(gym.vector.VectorEnv):
        metadata = {"autoreset_mode": DISABLED}
        single_observation_space = spaces.Dict({"t": spaces.Box(0, 9, ())})
        single_action_space, num_envs, t = spaces.Discrete(2), 2, jnp.zeros(2)

        def reset(self, *, seed=None, options=None):
            self.t = self.t.at[options["reset_mask"] if options else ...].set(0)
            return {"t": self.t}, {}

        def step(self, actions):
            self.t += 1 + actions.at[0].set(1)  # NumPy's arrays have no `at`.
            return {"t": self.t}, self.t, self.t > 3, self.t < 0, {"t": self.t}

    envs = started(lambda num_envs: InJax())
    steps, games = play(envs, 2)
    assert games == [(0, 2, False)] and envs.info("t").values.tolist() == [4, 2]
    assert steps[1].next_observation["t"].tolist() == [4, 2]
    assert type(envs.observation["t"]) is np.ndarray
    assert envs.observation["t"].tolist() == [0, 2]


class Silent(gym.vector.VectorEnv):
    single_observation_space = single_action_space = spaces.Discrete(2)

    def __init__(self, num_envs):
        self.num_envs = num_envs


def test_a_simulator_that_does_not_say_its_mode_is_refused_even_after_ale_has_said_its():
    make_env("ALE/Pong-v5").close()
    with pytest.raises(errors.UserError, match="does not say how .*'autoreset_mode'"):
        started(Silent)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("Pendulum-v1", {}, "no vector_entry_point.*batched = False"),
        (lambda: None, {}, "does not take.*batched = False"),
        (lambda num_envs: gym.make("CartPole-v1"), {}, "must return a .*VectorEnv"),
        (lambda num_envs: Batched(3), {}, "must return 2 copies"),
        (Batched, {"batched": None}, "needs num_envs.*batched = True"),
        (lambda: Batched(2), {"batched": False}, "one gymnasium.Env.*batched = True"),
        (Batched, {"num_workers": 2}, "num_workers = 0"),
        (Batched, {"kwargs": {"num_envs": 2}}, "bind Runner.num_envs"),
        (Batched, {"kwargs": {"speed": 2}}, "Batched .* 'speed'"),
        (
            Batched,
            {"max_episode_steps": 2},
            "Give Batched the argument max_episode_steps",
        ),
        (Batched, {"wrappers": [gym.wrappers.TimeAwareObservation]}, "no batched form"),
        (Batched, {"wrappers": [lambda env: None]}, "each of make_env.wrappers"),
        (
            "CartPole-v1",
            {"wrappers": [gym.wrappers.vector.NormalizeReward]},
            "normalize_rewards",
        ),
        (
            masked_elsewhere,
            {"kwargs": {"mode": SAME_STEP}, "wrappers": [ActionMaskFromMethod]},
            "last mask",
        ),
        ("ALE/Pong-v5", {"kwargs": {"mode": 1}}, "batched = False"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(env, options, message):
    with pytest.raises(errors.UserError, match=message):
        make_env(env, 2, **{"batched": True, **options})


def test_one_simulator_cannot_be_open_twice():
    simulator = Batched(2)
    envs = started(lambda num_envs: simulator)
    with pytest.raises(errors.UserError, match="the same object twice"):
        started(lambda num_envs: simulator)
    envs.close()


@pytest.mark.parametrize(
    ("change", "mode", "message"),
    [
        (
            lambda o, r, *x: (o, r * [1, np.inf], *x),
            NEXT_STEP,
            "Environment 1 gave inf in its reward at step 2",
        ),
        (
            lambda o, r, *x: (o, 1.0, *x),
            NEXT_STEP,
            "batched environment gave 1.0 as its reward",
        ),
        (
            lambda o, r, *x: (o, np.ones((2, 2)), *x),
            NEXT_STEP,
            "one number for each copy",
        ),
        (
            lambda o, r, t, *x: (o, r, [0, 0.5], *x),
            NEXT_STEP,
            "1 gave 0.5 as `terminated`",
        ),
        (
            lambda o, *x: (o | {"place": o["place"] * 1e39}, *x),
            NEXT_STEP,
            "fit in float32",
        ),
        (
            lambda o, *x: (o | {"action_mask": np.eye(2)[[0, 0]] * [[1], [0]]}, *x),
            NEXT_STEP,
            "1 gave an action_mask that allows no",
        ),
        (lambda *x: (*x[:4], {"final_obs": x[0]}), SAME_STEP, "Copy them before"),
        (lambda *x: (*x[:4], {"final_obs": None}), NEXT_STEP, "belongs to .*SAME_STEP"),
        (lambda o, r, t, _, i: (o, r, t, ~t, i), NEXT_STEP, "must reset the copy"),
        (lambda *x: x[:4], NEXT_STEP, "4 values from step"),
        (lambda *x: (*x[:4], {}), SAME_STEP, r"1 gave no info\['final_obs'\]"),
        (
            lambda *x: (
                *x[:4],
                {"final_obs": x[0] | {"place": np.full((2, 3), np.nan)}},
            ),
            SAME_STEP,
            "1 gave nan in its observation/place",
        ),
    ],
)
def test_a_bad_result_is_refused_by_name(change, mode, message):
    with pytest.raises(errors.UserError, match=message):
        play(started(changing(change, mode)), 2)


def tenth(observation):
    return observation | {"place": observation["place"] / 10}


@pytest.mark.parametrize(
    "rewards", [gym.wrappers.TransformReward, gym.wrappers.vector.TransformReward]
)
def test_wrappers_change_neither_the_simulators_arrays_nor_round_to_its_integers(
    rewards,
):
    wrappers = [
        functools.partial(rewards, func=lambda r: r / 4),
        functools.partial(
            gym.wrappers.TransformObservation, func=tenth, observation_space=None
        ),
    ]
    whole = changing(lambda o, r, *x: (o, np.nan_to_num(r).astype(int), *x))
    steps, games = play(started(whole, wrappers=wrappers), 3)
    assert [step.reward[0] for step in steps] == [0.25, 0.5, 0.75]
    assert games == [(1, 2, True), (0, 3, False)]


@pytest.mark.parametrize("changes_final", [False, True])
def test_a_wrapper_must_change_the_last_observations_too(changes_final):
    class Tenth(gym.vector.VectorWrapper):
        def step(self, actions):
            assert self.env.script  # The simulator's attributes are still there.
            observation, *rest, info = self.env.step(actions)
            if changes_final:
                info["final_obs"] = tenth(info["final_obs"])
            return tenth(observation), *rest, info

    envs = started(functools.partial(Batched, mode=SAME_STEP), wrappers=[Tenth])
    if changes_final:
        assert play(envs, 2)[0][1].next_observation["place"][1, 2] == pytest.approx(0.2)
    else:
        with pytest.raises(
            errors.UserError, match="Tenth changes the observations, but"
        ):
            play(envs, 2)


def test_a_time_limit_that_a_constructor_swallows_is_kept_or_refused():
    def swallows(num_envs, mode, **ignored):
        return Batched(num_envs, mode, ENDLESS)

    envs = started(swallows, 1, kwargs={"mode": DISABLED}, max_episode_steps=2)
    assert play(envs, 4)[1] == [(0, 2, True)] * 2
    envs = started(swallows, 1, kwargs={"mode": NEXT_STEP}, max_episode_steps=2)
    with pytest.raises(errors.UserError, match="more than 2 steps"):
        play(envs, 4)


def test_a_nested_info_is_only_for_the_copies_that_its_parent_names():
    info = {"episode": {"r": np.array([0.0, 5.0])}, "_episode": np.array([False, True])}
    assert infos.Batched(info, 2, None).column("episode/r").present.tolist() == [
        False,
        True,
    ]
