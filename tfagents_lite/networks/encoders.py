"""Encoders: layers from preprocessed observations to features [B, F].

Any Keras layer or model can be one. It is given the observation's own structure, in
float32, with images as [B, H, W, C] and everything else as [B, D].
"""

import inspect
import math
from collections.abc import Callable, Sequence

import gin
import keras
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.device import hardware, precision
from tfagents_lite.networks import initializers
from tfagents_lite.networks.configurable import keep_signature
from tfagents_lite.networks.dense import Dense
from tfagents_lite.networks.initializers import DTYPE
from tfagents_lite.networks.normalization import NormalizedReLU, SpectralConv
from tfagents_lite.networks.pooling import max_pool

EncoderFactory = Callable[[], keras.layers.Layer]

BUILD_ROWS = 2
"""The batch that builds a network. On some CPUs, oneDNN takes half a second over one image."""

_MOST_PIXELS = 2**24
"""In one call of a convolution: 2,377 Atari frames. On the 5,440 of an R2D2 update, oneDNN
takes its reference kernel for the gradient, which needs minutes and not a second."""


def blank_observation(spec: specs.EnvSpec) -> specs.Nest:
    """Returns stacked observations to build a network on."""
    return specs.map_nest(tf.constant, spec.blank_stack(BUILD_ROWS))


def flatten(inputs: specs.Nest) -> tf.Tensor:
    """Joins all leaves into float32 [B, D]."""
    flat = [
        tf.reshape(x, [-1, x.shape[1:].num_elements()]) for x in specs.leaves(inputs)
    ]
    return tf.concat([tf.cast(x, tf.float32) for x in flat], axis=1)


def dense_layers(
    sizes: Sequence[int], activation: str, initializer: str
) -> list[keras.Layer]:
    errors.check_sizes(hidden_sizes=sizes)
    try:
        function = keras.activations.get(activation)
    except ValueError:
        raise errors.UserError(f"Keras has no activation {activation!r}.") from None
    if isinstance(activation, str):
        try:
            inspect.signature(function).bind("inputs")
        except TypeError:
            raise errors.UserError(
                f"Keras's activation {activation!r} needs further arguments, so a layer "
                "cannot take it by name."
            ) from None
    return [
        Dense(
            size,
            activation,
            kernel_initializer=initializers.make(initializer),
            name=f"dense_{i}",
            dtype=DTYPE,
        )
        for i, size in enumerate(sizes)
    ]


def _with_norms(layers: list[keras.Layer]) -> list[keras.Layer]:
    """Returns linear layers, each followed by a layer norm and a ReLU."""
    return [
        each
        for layer in layers
        for each in (layer, NormalizedReLU(f"{layer.name}_norm"))
    ]


def count_weights(layers: Sequence[keras.Layer], width: int) -> int:
    """Returns the size of the kernels that layers in a row will have, from `width` inputs."""
    count = 0
    for layer in layers:
        if outputs := int(getattr(layer, "units", 0) or getattr(layer, "filters", 0)):
            count += width * outputs * math.prod(getattr(layer, "kernel_size", ()))
            width = outputs
    return count


def chain(layers: Sequence[keras.Layer], x: tf.Tensor, **options: bool) -> tf.Tensor:
    if layers and not layers[0].built:
        setting = "filters" if x.shape.rank == 4 else "hidden_sizes"
        errors.check_weights(
            f"The layers of {setting}, on inputs of shape {list(x.shape[1:])},",
            count_weights(layers, x.shape[-1]),
        )
    for layer in layers:
        x = layer(x, **options)
    return x


class Block(keras.layers.Layer):
    """A layer whose sublayers build themselves at its first call."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, dtype=DTYPE)

    def build(self, input_shape: specs.Nest) -> None:
        pass


@keep_signature
@gin.configurable
class MLP(Block):
    """Flattens and joins the whole observation, and then applies dense layers.

    `help(tfagents_lite.networks)` describes the settings that networks share.

    Args:
        activation: The name of the Keras activation after each layer. With `layer_norm`,
            it must be `'relu'`.
    """

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (64, 64),
        activation: str = "relu",
        initializer: str = "glorot",
        layer_norm: bool = False,
    ) -> None:
        super().__init__(name="mlp")
        errors.check_booleans(layer_norm=layer_norm)
        if layer_norm:
            errors.check_choice(
                "With layer_norm, MLP.activation", activation, ("relu",)
            )
            self.dense = _with_norms(dense_layers(hidden_sizes, "linear", initializer))
        else:
            self.dense = dense_layers(hidden_sizes, activation, initializer)

    def call(self, inputs: specs.Nest) -> tf.Tensor:
        return chain(self.dense, flatten(inputs))


class _CNN(Block):
    """An encoder whose convolutions are followed by `dense` layers, if any.

    Attributes:
        map_shape: If there are none, the [H, W, C] that its features were flattened from.
    """

    dense: list[keras.Layer]
    map_shape: tuple[int, ...] | None = None

    def _finish(self, feature_map: tf.Tensor) -> tf.Tensor:
        if not self.dense:
            self.map_shape = tuple(feature_map.shape[1:])
        return chain(self.dense, flatten(feature_map))


@keep_signature
@gin.configurable
class NatureCNN(_CNN):
    """The three convolutions of Mnih et al. (2015), and then dense layers.

    On 84x84 frames, `'same'` padding gives 7,744 features, as in Dopamine, and `'valid'`
    gives 3,136.

    `help(tfagents_lite.networks)` describes the settings that networks share.

    Args:
        filters: The number of filters in each of the three convolutions.
    """

    def __init__(
        self,
        filters: Sequence[int] = (32, 64, 64),
        padding: str = "same",
        hidden_sizes: Sequence[int] = (512,),
        initializer: str = "glorot",
        mixed_precision: bool = False,
        layer_norm: bool = False,
    ) -> None:
        super().__init__(name="nature_cnn")
        errors.check_booleans(layer_norm=layer_norm)
        errors.check_sizes(filters=filters)
        errors.check_choice("padding", padding, ("same", "valid"))
        if len(filters) != 3:
            raise errors.UserError(f"NatureCNN.filters needs 3 sizes, not {filters}.")
        self._min_side = 36 if padding == "valid" else 1
        activation = "linear" if layer_norm else "relu"
        convolutions = [
            convolution(
                f"conv_{i}", n, kernel, stride, padding, initializer, activation
            )
            for i, (n, kernel, stride) in enumerate(zip(filters, (8, 4, 3), (4, 2, 1)))
        ]
        dense = dense_layers(hidden_sizes, activation, initializer)
        self.convolutions = _with_norms(convolutions) if layer_norm else convolutions
        self.dense = _with_norms(dense) if layer_norm else dense
        precision.choose(self, mixed_precision)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        _check_image("NatureCNN", inputs, self._min_side)
        maps = [chain(self.convolutions, part) for part in _split_if_huge(inputs)]
        return self._finish(tf.concat(maps, axis=0) if maps[1:] else maps[0])


@keep_signature
@gin.configurable
class ImpalaCNN(_CNN):
    """IMPALA's residual encoder (arXiv:1802.01561), and then dense layers.

    Each stage is a convolution, a max-pool and two residual blocks.

    `help(tfagents_lite.networks)` describes the settings that networks share.

    Args:
        filters: The number of filters in each stage. There is a stage for each number.
        spectral_norm: Whether the kernels of the residual blocks are spectrally
            normalised, as in BTR. The gradient flows through that normalisation.
        final_pool: Whether one more max-pool follows the last stage. On Atari, it shrinks
            the map from 11x11 to 6x6.
    """

    def __init__(
        self,
        filters: Sequence[int] = (16, 32, 32),
        hidden_sizes: Sequence[int] = (),
        initializer: str = "glorot",
        mixed_precision: bool = False,
        spectral_norm: bool = False,
        final_pool: bool = False,
    ) -> None:
        super().__init__(name="impala_cnn")
        errors.check_sizes(filters=filters)
        errors.check_booleans(spectral_norm=spectral_norm, final_pool=final_pool)
        # Each stage has five 3x3 convolutions.
        count = sum(45 * int(size) ** 2 for size in filters)
        errors.check_weights("The layers of ImpalaCNN.filters", count)

        def layer(stage: int, place: int) -> keras.Layer:
            name = f"conv_{stage}_{place}"
            if spectral_norm and place > 0:
                return SpectralConv(name, filters[stage], initializer)
            return convolution(name, filters[stage], 3, 1, "same", initializer)

        self.stages = [[layer(i, j) for j in range(5)] for i in range(len(filters))]
        self._final_pool = final_pool
        self.dense = dense_layers(hidden_sizes, "relu", initializer)
        precision.choose(self, mixed_precision)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        _check_image("ImpalaCNN", inputs, 1)
        x = inputs
        for entry, *residuals in self.stages:
            x = max_pool(entry(x))
            for first, second in (residuals[:2], residuals[2:]):
                x += second(tf.nn.relu(first(tf.nn.relu(x))))
        x = tf.nn.relu(x)
        return self._finish(max_pool(x) if self._final_pool else x)


@keep_signature
@gin.configurable
class GridCNN(_CNN):
    """Small ReLU convolutions for a board or a map, and then dense layers.

    Bind `make_env.image_layout = 'grid'`, so that the grid keeps its shape and its
    values.

    `help(tfagents_lite.networks)` describes the settings that networks share.

    Args:
        filters: The number of filters in each convolution. There is a convolution for
            each number.
        kernel_size: The side of every kernel, in cells.
        num_codes: If the cells hold codes, such as kinds of object, how many codes there
            are. Each channel then becomes one-hot, and a value outside 0 to
            `num_codes - 1` becomes zeros. With None, the cells are read as numbers.
        first_stride: The stride of the first convolution. All others have a stride of 1.
            With 2, this encoder also suits images, as in DrQ-v2.
    """

    def __init__(
        self,
        filters: Sequence[int] = (16, 32),
        kernel_size: int = 3,
        padding: str = "same",
        hidden_sizes: Sequence[int] = (128,),
        num_codes: int | None = None,
        initializer: str = "glorot",
        first_stride: int = 1,
    ) -> None:
        super().__init__(name="grid_cnn")
        errors.check_sizes(filters=filters)
        errors.check_integers(1, kernel_size=kernel_size, first_stride=first_stride)
        errors.check_choice("padding", padding, ("same", "valid"))
        if num_codes is not None:
            errors.check_integers(2, num_codes=num_codes)
        self._num_codes = num_codes
        strides = [first_stride, *[1] * len(filters[1:])]
        reach = 1 + first_stride * len(filters[1:]) if filters else 0
        shrinkage = reach * (kernel_size - 1) if padding == "valid" else 0
        self._min_side = shrinkage + 1
        self.convolutions = [
            convolution(
                f"conv_{i}", n, kernel_size, stride, padding, initializer, "relu"
            )
            for i, (n, stride) in enumerate(zip(filters, strides))
        ]
        self.dense = dense_layers(hidden_sizes, "relu", initializer)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if not _is_one_image(inputs, self._min_side):
            raise errors.UserError(
                f"GridCNN needs one grid, at least {self._min_side} cell(s) a side, but it "
                f"was given the shape {_shapes(inputs)}. Bind make_env.image_layout = 'grid' "
                "and, for a Dict, DefaultEncoder.image = @GridCNN."
            )
        if self._num_codes:
            _, height, width, channels = inputs.shape
            codes = tf.reshape(tf.cast(inputs, tf.int32), [-1])
            shape = [-1, height, width, channels * self._num_codes]
            inputs = tf.reshape(tf.one_hot(codes, self._num_codes), shape)
        return self._finish(chain(self.convolutions, inputs))


@keep_signature
@gin.configurable
class DefaultEncoder(Block):
    """Encodes each image by itself and all other parts together, and joins their features.

    It takes any observation space.

    Args:
        image: The class of the encoder that each image or grid gets.
        vector: The class of the one encoder for all other parts, which are flattened and
            joined.
    """

    def __init__(
        self, image: EncoderFactory = NatureCNN, vector: EncoderFactory = MLP
    ) -> None:
        super().__init__(name="encoder")
        errors.check_factories(image=image, vector=vector)
        self._image = image
        self._vector = vector

    def build(self, input_shape: specs.Nest) -> None:
        shapes = keras.tree.map_shape_structure(len, input_shape)
        ranks = keras.tree.flatten(shapes)
        self.images = [self._image() for rank in ranks if rank == 4]
        self.vector = self._vector() if len(self.images) < len(ranks) else None

    def call(self, inputs: specs.Nest) -> tf.Tensor:
        leaves = specs.leaves(inputs)
        images = [leaf for leaf in leaves if leaf.shape.rank == 4]
        features = [encoder(image) for encoder, image in zip(self.images, images)]
        if self.vector is not None:
            vectors = [leaf for leaf in leaves if leaf.shape.rank != 4]
            features.append(self.vector(flatten(vectors)))
        return flatten(features)


def convolution(
    name: str,
    filters: int,
    kernel: int,
    stride: int,
    padding: str,
    initializer: str,
    activation: str | None = None,
) -> keras.Layer:
    return keras.layers.Conv2D(
        filters,
        kernel,
        stride,
        padding,
        data_format="channels_last",
        dtype=DTYPE,
        activation=activation,
        kernel_initializer=initializers.make(initializer),
        name=name,
    )


def _split_if_huge(images: tf.Tensor) -> list[tf.Tensor]:
    count, height, width, _ = images.shape
    most = max(_MOST_PIXELS // (height * width), 1)
    # Without XLA, it may run on the CPU even where there is a GPU, as in `check`.
    if (
        count is None
        or count <= most
        or (hardware.has_gpu() and hardware.is_under_xla())
    ):
        return [images]
    return tf.split(images, [min(most, count - i) for i in range(0, count, most)])


def _is_one_image(inputs: specs.Nest, min_side: int) -> bool:
    return (
        tf.is_tensor(inputs)
        and inputs.shape.rank == 4
        and min(inputs.shape[1:3]) >= min_side
    )


def _shapes(inputs: specs.Nest) -> specs.Nest:
    return specs.map_nest(lambda x: list(x.shape[1:]), inputs)


def _check_image(name: str, inputs: specs.Nest, min_side: int) -> None:
    if not _is_one_image(inputs, min_side):
        raise errors.UserError(
            f"{name} needs one image, at least {max(min_side, 8)} pixels a side, but the "
            f"observation has shape {_shapes(inputs)}. Use a preset for this kind of environment, or "
            "bind the agent's network to @DefaultEncoder or, for a small image, to @ImpalaCNN or @MLP."
        )
