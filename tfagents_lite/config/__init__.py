"""Gin, kept at arm's length. Only this package and `envs.workers` touch its private state."""
