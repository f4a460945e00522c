"""Writes a game's frames to a GIF or an MP4 file."""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfagents_lite import errors
from tfagents_lite.storage import disk

_GIF_COLORS = 255  # One more entry of the palette is transparent.
_KEEP_PICTURE = 1  # The disposal method under which a frame is drawn over the last.
_GIF_END = b";"


@contextlib.contextmanager
def _gif_writer(path: Path, fps: float) -> Iterator[Callable[[Any], None]]:
    """Encodes each frame as it comes, and only the pixels that have changed.

    Pillow's `save` would hold every frame, and choose a palette from all of its pixels.
    """
    images = errors.import_extra("PIL.Image", "play")
    gif = errors.import_extra("PIL.GifImagePlugin", "play")
    content = io.BytesIO()
    duration = max(1000 / fps, 20)  # Browsers slow down frames shorter than 20 ms.
    shown: np.ndarray | None = None

    def write(frame: Any) -> None:
        nonlocal shown
        frame = np.asarray(frame)
        if frame.dtype != np.uint8:
            raise errors.UserError(f"render() must give uint8, not {frame.dtype}.")
        image = images.fromarray(frame).convert("RGB")
        if shown is not None:  # A GIF has the size of its first frame.
            image = image.resize(shown.shape[1::-1])
        pixels = np.asarray(image)
        patch, corner, transparent = _patch(images, pixels, shown)
        options = {"duration": duration, "disposal": _KEEP_PICTURE}
        if shown is None:
            # With no transparency, or readers would add an alpha channel.
            content.writelines(gif.getheader(patch, info={"loop": 0})[0])
        else:
            options |= {"transparency": transparent, "include_color_table": True}
        content.writelines(gif.getdata(patch, corner, **options))
        shown = pixels

    with disk.new_file(path) as partial:
        yield write
        with disk.writing(path):
            partial.write_bytes(content.getvalue() + _GIF_END)


def _patch(
    images: Any, pixels: np.ndarray, shown: np.ndarray | None
) -> tuple[Any, tuple[int, int], int]:
    """Returns an image to draw over `shown`, its left and top, and its transparent index.

    Args:
        images: The module `PIL.Image`.
        pixels: The next frame [H, W, 3].
    """
    differs = np.ones(pixels.shape, bool) if shown is None else pixels != shown
    changed = differs[..., 0] | differs[..., 1] | differs[..., 2]
    if not changed.any():
        changed[0, 0] = True  # A frame cannot be empty.
    rows, columns = (np.flatnonzero(changed.any(axis)) for axis in (1, 0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    changed = changed[box]
    colors = pixels[box].reshape(-1, 3).compress(changed.ravel(), axis=0)
    reduced = images.fromarray(colors[None]).quantize(_GIF_COLORS)
    transparent = reduced.getextrema()[1] + 1
    indices = np.full(changed.shape, transparent, np.uint8)
    indices[changed] = np.asarray(reduced)[0]
    patch = images.fromarray(indices)
    patch.putpalette([*reduced.getpalette()[: 3 * transparent], 0, 0, 0])
    return patch, (int(columns[0]), int(rows[0])), transparent


@contextlib.contextmanager
def _mp4_writer(path: Path, fps: float) -> Iterator[Callable[[Any], None]]:
    """imageio does not look at how ffmpeg ended, so the file's frames are counted."""
    imageio = errors.import_extra("imageio.v2", "play")
    ffmpeg = errors.import_extra("imageio_ffmpeg", "play")
    count = 0

    def write(frame: Any) -> None:
        nonlocal count
        count += 1
        with disk.writing(path):
            writer.append_data(frame)

    with disk.new_file(path) as partial:
        with imageio.get_writer(partial, fps=fps, macro_block_size=2) as writer:
            yield write
        with contextlib.suppress(RuntimeError):  # It cannot be read at all.
            if ffmpeg.count_frames_and_secs(partial)[0] == count:
                return
        with disk.writing(path):
            raise OSError("ffmpeg stopped before the video's end")


WRITERS = {".gif": _gif_writer, ".mp4": _mp4_writer}
