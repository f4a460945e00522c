"""What `check` found, and how it is printed."""

import dataclasses

import gymnasium as gym

from tfagents_lite import errors, specs
from tfagents_lite.commands.check.agreement import Agreement
from tfagents_lite.commands.check.networks import Network
from tfagents_lite.commands.check.probing import Repeatability
from tfagents_lite.commands.check.timing import Estimate
from tfagents_lite.datasets.summary import Summary
from tfagents_lite.specs import labels


@dataclasses.dataclass(frozen=True)
class Findings:
    """What `check` found about a run that can start. Print it to see the command's output.

    Attributes:
        warnings: A list of the warnings' messages.
        observation_space: The Gymnasium space of the observations.
        action_space: The Gymnasium space of the actions.
        networks: A dict by name, with each network's `input_shape` and its count of
            trainable `parameters`.
        device: The name of the device that the run would use.
        memory_bytes: About how much memory the run needs.
        disk_bytes: The most disk space that the run needs.
        agreement: How far the device is from plain float32 on the CPU. It has the
            `differences` and the `tolerances`, each with `outputs` and `gradients`.
    """

    agent: str
    observation_space: gym.Space
    action_space: gym.Space
    labels: specs.Labels
    dataset: Summary | None
    random_play: str | None  # None if there is no environment.
    resume: Repeatability
    networks: dict[str, Network]
    device: str
    unrepeatable: bool  # Whether it is a GPU that does not add in a fixed order.
    agreement: Agreement
    memory_bytes: int
    disk_bytes: int
    steps: int
    time: Estimate
    could_overlap: bool  # Whether `overlap` is off, and might gain a third or more.
    warnings: list[str]

    @property
    def exact_resume(self) -> bool:
        """Whether a resumed run would be the same as an unbroken one."""
        is_repeatable = not (self.time.unsaved_noise or self.unrepeatable)
        return self.resume is Repeatability.EXACT and is_repeatable

    @property
    def seconds(self) -> float:
        """The estimated time for the whole run."""
        return self.time.seconds

    @property
    def limited_by(self) -> str:
        """`'host'` or `'device'`, whichever is busy for more of the time."""
        return "device" if self.time.device_share > self.time.host_share else "host"

    def __str__(self) -> str:
        rows = [
            ("Agent", self.agent),
            ("Observations", self.labels.describe_observations(self.observation_space)),
            ("Actions", _describe_actions(self.action_space, self.labels)),
        ]
        if self.dataset:
            rows += _describe_dataset(self.dataset)
        if self.random_play:
            rows.append(("Random play", self.random_play))
        if self.resume is Repeatability.EXACT and self.time.unsaved_noise:
            rows.append(("Resume", "not exact: checkpoints lack a layer's noise"))
        elif self.resume is Repeatability.EXACT and self.unrepeatable:
            rows.append(("Resume", "not exact: on this GPU, the run is not repeatable"))
        elif self.random_play:
            rows.append(("Resume", self.resume.value))
        for name, network in self.networks.items():
            rows.append(("Network", f"{name}: {_describe_network(network)}"))
        rows += [
            ("Device", self.device),
            ("Accuracy", _describe_agreement(self.agreement)),
            ("Memory", f"about {errors.bytes_text(self.memory_bytes)}"),
            ("Disk", f"up to {errors.bytes_text(self.disk_bytes)}"),
            ("Time", _describe_time(self.time, self.steps)),
        ]
        if self.time.updates_tried:
            busy = f"the host is busy {self.time.host_share:.0%} of the time"
            busy += f", and the device {self.time.device_share:.0%}"
            if self.could_overlap:
                busy += ". Runner.overlap would let both work at once"
            rows.append(("Limit", f"the {self.limited_by}: {busy}"))
        lines = [f"{label:14}{text}" for label, text in rows]
        caveat = f", with {len(self.warnings)} warning(s)" if self.warnings else ""
        return "\n".join([*lines, "", f"The run can start{caveat}."])


def _describe_actions(space: gym.Space, known: specs.Labels) -> str:
    text = known.describe_actions(space)
    if known.actions_from == labels.ENVIRONMENT:
        return text
    return f"{text} (from {known.actions_from})"


def _describe_dataset(data: Summary) -> list[tuple[str, str]]:
    size = f"{data.episodes:,} episode(s), with {data.actions:,} actions"
    endings = f"{data.terminated:,} terminated, and {data.episodes - data.terminated:,}"
    returns = "unknown: the dataset has no rewards"
    if data.returns:
        lowest, mean, highest = data.returns
        returns = f"{mean:.4g} on average, from {lowest:.4g} to {highest:.4g}"
    return [
        ("Dataset", f"{size} and {data.transitions:,} transitions"),
        ("Endings", f"{endings} cut short, as by a time limit"),
        ("Returns", returns),
    ]


def _describe_network(network: Network) -> str:
    size = f"{network.parameters:,} parameters"
    if network.input_shape is None:
        return size
    return f"input {network.input_shape}, {size}"


def _describe_agreement(agreement: Agreement) -> str:
    parts = [
        f"{name} not compared"
        if found is None
        else f"{name} differ by {found:.1g} ({allowed} is allowed)"
        for name, found, allowed in zip(agreement.differences._fields, *agreement)
    ]
    text = f"beside plain float32 on the CPU, {' and '.join(parts)}"
    if None in agreement.differences:
        text += ". It cannot compare a layer's own noise, or where no network has run"
    return text


def _describe_time(estimate: Estimate, steps: int) -> str:
    parts = {
        "compiling": estimate.compiling,
        "warm-up": estimate.warmup,
        "learning": estimate.learning,
        "evaluation": estimate.evaluation,
    }
    shares = [f"{name} {_duration(time)}" for name, time in parts.items() if time]
    return (
        f"about {_duration(estimate.seconds)} for {steps:,} steps ({', '.join(shares)})"
    )


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 10 else f"{seconds:.1f} seconds"
