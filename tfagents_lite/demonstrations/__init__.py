"""Reading, checking and writing demonstrations. Nothing here imports TensorFlow."""
