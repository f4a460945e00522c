import gin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TESTS

from tfagents_lite.replay.circular_replay_buffer import OutOfGraphReplayBuffer
from tfagents_lite.replay.prioritized_replay_buffer import (
    OutOfGraphPrioritizedReplayBuffer,
    ReplayElement,
)

SHAPE = (2, 2)


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def frame(value):
    return np.full(SHAPE, value, np.uint8)


def filled(count, capacity=100, **options):
    buffer = OutOfGraphPrioritizedReplayBuffer(SHAPE, 4, capacity, 8, **options)
    for i in range(count):
        buffer.add(frame(i + 1), i, float(i), False, priority=1.0)
    return buffer


def test_indices_near_the_cursor_are_never_sampled():
    buffer = filled(98)
    assert (buffer.cursor(), buffer.add_count, buffer.is_full()) == (1, 101, True)
    assert buffer.invalid_range.tolist() == [0, 1, 2, 3, 4]
    assert set(buffer.sample_index_batch(2000)) == set(range(5, 100))


def test_the_sampled_tuple():
    extras = [ReplayElement("one", [], np.float32), ReplayElement("two", [2], np.int8)]
    buffer = OutOfGraphPrioritizedReplayBuffer(
        SHAPE, 2, 20, 2, 2, 0.5, extra_storage_types=extras
    )
    for i in range(1, 7):  # Row i holds step i: row 0 is padding.
        buffer.add(frame(i), 10 + i, i, i == 3, i / 2, [i, -i], 5.0 * i)
    batch = buffer.sample_transition_batch(indices=[1, 3])
    elements = buffer.get_transition_elements()
    assert [(x.shape, x.dtype) for x in batch] == [(e.shape, e.type) for e in elements]
    named = {element.name: array.tolist() for element, array in zip(elements, batch)}
    assert batch[0][:, 0, 0].tolist() == [[0, 1], [2, 3]]
    assert batch[3][0, 0, 0].tolist() == [2, 3]
    del named["state"], named["next_state"]
    assert list(named.items()) == [
        ("action", [11, 13]),
        ("reward", [1 + 0.5 * 2, 3]),
        ("next_action", [13, 0]),
        ("next_reward", [3, 0]),
        ("terminal", [0, 1]),
        ("indices", [1, 3]),
        ("one", [0.5, 1.5]),
        ("two", [[1, -1], [3, -3]]),
        ("sampling_probabilities", [5, 15]),
    ]


@given(
    st.integers(1, 4),
    st.integers(1, 3),
    st.lists(
        st.sampled_from(["", "", "", "terminal", "time"]), min_size=1, max_size=40
    ),
)
def test_a_valid_index_has_a_stack_that_was_seen_and_stays_in_its_episode(
    stack, n, endings
):
    buffer, seen, episode = OutOfGraphReplayBuffer((), stack, 12, 1, n, 1.0), {}, []
    for value, ending in enumerate(endings, 1):
        buffer.add(value, 0, 1, ending == "terminal", episode_end=ending == "time")
        episode.append(value)
        seen[value] = ([0] * stack + episode)[-stack:]
        episode = [] if ending else episode
    for index in filter(buffer.is_valid_transition, range(-1, 13)):
        state, _, steps, following, _, _, terminal, _ = buffer.sample_transition_batch(
            1, [index]
        )
        value = int(state[0, -1])
        assert (
            state[0].tolist()
            == seen[value]
            == buffer.get_observation_stack(index).tolist()
        )
        covered = endings[value - 1 : value - 1 + int(steps[0])]
        assert covered == (
            [""] * (len(covered) - 1) + ["terminal"] if terminal else [""] * n
        )
        assert terminal or following[0].tolist() == seen[value + n]


def test_padding_after_a_time_limit_is_never_sampled():
    buffer = OutOfGraphReplayBuffer((), 3, 50, 1)
    for value in (5, 6, 70, 71, 72):
        buffer.add(value, 0, 0, False, episode_end=value == 6)
    assert set(buffer.sample_transition_batch(200)[0][:, -1]) == {5, 70, 71}


def test_priorities():
    buffer = filled(10)
    buffer.set_priority(np.arange(3, 13, dtype=np.int32), [1, 9] + [0] * 8)
    assert buffer.get_priority(np.int32([4, 50])).tolist() == [9, 0]
    assert buffer.sum_tree.max_recorded_priority == 9
    assert buffer.sample_index_batch(10) == [3] + [4] * 9


def test_errors_are_dopamines():
    buffer = filled(2)
    with pytest.raises(AssertionError):
        OutOfGraphReplayBuffer(84, 4, 10, 1)
    with pytest.raises(ValueError, match="not enough capacity"):
        OutOfGraphReplayBuffer(SHAPE, 4, 4, 1)
    with pytest.raises(ValueError, match="Add expects 5 elements, received 4"):
        buffer.add(frame(0), 0, 0, 0)
    with pytest.raises(ValueError, match="Add expects 4"):
        OutOfGraphReplayBuffer(SHAPE, 4, 10, 1).add(frame(0), 0, 0, 0, priority=1)
    with pytest.raises(ValueError, match="shape"):
        buffer.add(np.zeros(3), 0, 0, 0, 1)
    with pytest.raises(ValueError, match="non-negative"):
        buffer.add(frame(0), 0, 0, 0, -1)
    with pytest.raises(AssertionError, match="int32"):
        buffer.set_priority(np.int64([3]), [1])
    with pytest.raises(AssertionError, match="not been added"):
        buffer.get_observation_stack(9)
    with pytest.raises(RuntimeError, match="Max sample attempts"):
        filled(1).sample_index_batch(1)
    with pytest.raises(RuntimeError, match="fewer than stack size"):
        OutOfGraphReplayBuffer(SHAPE, 4, 10, 1).sample_index_batch(1)
    with pytest.raises(ValueError, match="empty"):
        filled(0).sample_index_batch(1)
    assert buffer.add_count == 5


def test_capacity_and_batch_size_can_come_from_gin():
    gin.parse_config(
        "OutOfGraphPrioritizedReplayBuffer.replay_capacity = 7\n"
        "OutOfGraphPrioritizedReplayBuffer.batch_size = 3"
    )
    buffer = OutOfGraphPrioritizedReplayBuffer(observation_shape=SHAPE, stack_size=1)
    for _ in range(9):
        buffer.add(frame(1), 0, 0, 0, 1)
    assert buffer.cursor() == 2 and len(buffer.sample_transition_batch()[0]) == 3


def test_save_and_load(tmp_path):
    buffer, copy = filled(30, 20), filled(0, 20)
    for iteration in range(6):
        buffer.save(tmp_path, iteration)
    assert sorted(path.name[12] for path in tmp_path.iterdir()) == list("2345")
    copy.load(tmp_path, "5")
    for each in (buffer, copy):
        each.add(frame(9), 0, 0, 0, 2.0)  # In mid-episode: no new padding.
    assert copy.add_count == buffer.add_count == 34
    np.testing.assert_equal(
        *(each.sample_transition_batch(20, range(20)) for each in (buffer, copy))
    )
    with pytest.raises(FileNotFoundError):
        buffer.save(tmp_path / "missing", 0)
    with pytest.raises(FileNotFoundError):
        buffer.load(tmp_path, 0)
    with pytest.raises(ValueError, match="20 rows.*not 21 rows"):
        filled(0, 21).load(tmp_path, 5)


def test_a_buffer_saved_in_format_1_loads():
    buffer = filled(0, 20)
    buffer.load(TESTS / "fixtures" / "format_1", 0)
    np.testing.assert_equal(
        *(
            each.sample_transition_batch(20, range(20))
            for each in (buffer, filled(30, 20))
        )
    )
