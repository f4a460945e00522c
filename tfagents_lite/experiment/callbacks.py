"""The interface for watching, and stopping, a run."""


class Callback:
    """Sees each row as it is logged. Returning True saves a checkpoint and ends the run."""

    def on_episode(self, episode: dict[str, float]) -> bool | None:
        """Gets a row of `episodes.csv`."""
        return None

    def on_metrics(self, metrics: dict[str, float]) -> bool | None:
        """Gets a row of `metrics.csv`."""
        return None

    def on_evaluation(self, evaluation: dict[str, float]) -> bool | None:
        """Gets a row of `evaluations.csv`."""
        return None
