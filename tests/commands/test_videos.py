"""A GIF holds only what changes, and still shows every frame."""

import numpy as np
from PIL import Image, ImageSequence

from tfagents_lite.commands import videos


def film(path, frames, fps=25):
    with videos.WRITERS[".gif"](path, fps) as write:
        for frame in frames:
            write(frame)
    with Image.open(path) as gif:
        assert gif.info["loop"] == 0
        shown = [frame.convert("RGBA") for frame in ImageSequence.Iterator(gif)]
    assert {frame.info["duration"] for frame in shown} == {1000 // fps}
    assert (np.array(shown)[..., 3] == 255).all()
    return np.array(shown)[..., :3]


def test_frames_of_up_to_255_colours_come_back_exactly(tmp_path):
    rng = np.random.default_rng(0)
    colours = rng.integers(256, size=(255, 3), dtype=np.uint8)
    colours[:2] = [
        [0, 0, 0],
        [0, 0, 1],
    ]  # Black is also the transparent entry's colour.
    indices = np.tile(rng.permutation(600).reshape(20, 30) % 255, (6, 1, 1))
    indices[1:3, 3:5, 20:27] = 0  # It stays for a frame, and is then taken away.
    indices[2, [0, -1], [-1, 0]] = 1
    indices[5] = (indices[5] + 1) % 255  # After a frame in which nothing changes.
    frames = colours[indices]
    np.testing.assert_array_equal(film(tmp_path / "a.gif", frames), frames)


def test_errors_of_colour_do_not_build_up(tmp_path):
    ramps = np.stack([*np.mgrid[:64, :64], np.zeros((64, 64))], axis=-1)
    frames = np.uint8([ramps + step for step in range(50)])
    # 4,096 colours in 255 boxes: each is about 4 by 4.
    assert abs(film(tmp_path / "a.gif", frames) - frames.astype(int)).max() <= 4


def test_an_environment_may_draw_into_one_array(tmp_path):
    def frames():
        screen = np.zeros((4, 6, 3), np.uint8)
        for _ in range(3):
            screen += 10
            yield screen

    assert film(tmp_path / "a.gif", frames())[:, 0, 0, 0].tolist() == [10, 20, 30]


def test_grey_frames_and_those_of_another_size_are_shown(tmp_path):
    frames = [np.full((4, 6), 7, np.uint8), np.full((8, 5, 3), 9, np.uint8)]
    np.testing.assert_array_equal(
        film(tmp_path / "a.gif", frames), [np.full((4, 6, 3), x) for x in (7, 9)]
    )
