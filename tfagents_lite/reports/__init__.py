"""Curves, scores and comparisons from run folders. Nothing here imports TensorFlow."""
