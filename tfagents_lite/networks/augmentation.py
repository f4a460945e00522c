"""DrQ's image augmentation (arXiv:2004.13649)."""

import tensorflow as tf

from tfagents_lite import errors, specs

_PAD = 4
_INTENSITY = 0.05


def check_has_image(spec: specs.EnvSpec) -> None:
    space = spec.observation_space
    if not any(map(spec.is_spatial, specs.leaves(specs.nest_of(space)))):
        raise errors.UserError(f"augmentation needs an image, and {space} has none.")


def augment(inputs: specs.Nest, rng: tf.random.Generator) -> specs.Nest:
    """Shifts and brightens each preprocessed image at random. Other leaves pass through."""
    return specs.map_nest(
        lambda x: _augment(x, rng) if x.shape.rank == 4 else x, inputs
    )


def _augment(images: tf.Tensor, rng: tf.random.Generator) -> tf.Tensor:
    batch_size = images.shape[0]
    for axis in (1, 2):
        # Clamping the indices crops as if the edges had been padded.
        side = images.shape[axis]
        shift = rng.uniform([batch_size, 1], -_PAD, _PAD, tf.int32)
        indices = tf.clip_by_value(tf.range(side) + shift, 0, side - 1)
        images = tf.gather(images, indices, axis=axis, batch_dims=1)
    noise = tf.clip_by_value(rng.normal([batch_size, 1, 1, 1]), -2, 2)
    return images * (1 + _INTENSITY * noise)
