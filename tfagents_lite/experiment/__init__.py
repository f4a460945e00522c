"""Running an agent: the loop, its logs, evaluation and checkpoints."""
