"""Many runs of one configuration, as Ray tasks. Nothing here imports TensorFlow."""
