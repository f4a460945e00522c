"""Gin, kept at arm's length. Only this package and `envs.packaging` touch its private state."""
