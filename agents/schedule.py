"""When an agent learns, and when its target networks move."""

import dataclasses
import enum

from tfagents_lite import schedules


class Event(enum.IntEnum):
    """What can be due. At one step, an update comes before a target sync."""

    UPDATE = 0
    SYNC_TARGETS = 1


@dataclasses.dataclass
class UpdateSchedule:
    """Periods count agent steps, summed over environments.

    Attributes:
        min_replay_history: How many steps are stored before the first update.
        update_period: Steps between runs of `updates_per_period` updates.
        target_update_period: Steps between target syncs. With None, no sync is ever due:
            the learner then moves its targets after every update.
        storing_since: The step at which the replay was empty. It is 0, unless the run
            has resumed without its replay.
    """

    min_replay_history: int = 0
    update_period: int = 1
    updates_per_period: int = 1
    target_update_period: int | None = None
    storing_since: int = 0

    @property
    def learning_starts(self) -> int:
        """Nothing is due up to and including this step."""
        return self.storing_since + self.min_replay_history

    def due(self, before: int, after: int) -> list[Event]:
        """Returns the events of the steps in (before, after], in order.

        With many environments, one step of the batch can pass several periods.
        """
        before = max(before, self.learning_starts)
        updates = schedules.multiples(self.update_period, before, after)
        syncs = schedules.multiples(self.target_update_period or 0, before, after)
        if not syncs:
            return [Event.UPDATE] * len(updates)
        events = [(step, Event.UPDATE) for step in updates]
        events += [(step, Event.SYNC_TARGETS) for step in syncs]
        return [event for _, event in sorted(events)]
