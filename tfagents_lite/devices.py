"""Which device TensorFlow computes on."""

import tensorflow as tf


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def name() -> str:
    if not has_gpu():
        return "CPU"
    gpu = tf.config.get_visible_devices("GPU")[0]
    return f"GPU ({tf.config.experimental.get_device_details(gpu).get('device_name')})"
