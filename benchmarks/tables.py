"""Times the loading of tables of growing size, and measures the memory that it takes.

    python benchmarks/tables.py FOLDER [ROWS ...]

It writes a CSV and a Parquet file of each size into FOLDER, unless they are there, and
loads each in a fresh process, with no environment. A table has dates, 100 interleaved
episodes at a time, eight readings (or the variable READINGS), two actions, a reward and a flag. The memory is the
rise of the process's peak over its size after its imports.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from tfagents_lite import datasets, specs
from tfagents_lite.datasets.tables import reading  # noqa: F401  It is no part of a load.

READINGS = int(os.environ.get("READINGS", 8))
PLANTS = 100
EPISODE_STEPS = 1_000
COLUMNS = datasets.Columns(
    observation=[f"sensor_{i}" for i in range(READINGS)],
    action=["valve", "pump"],
    reward="reward",
    episode="batch",
    time="time",
    terminated="failed",
)


def part(start: int, stop: int) -> pa.Table:
    rng = np.random.default_rng(start)
    minute, plant = np.divmod(np.arange(start, stop), PLANTS)
    period, age = np.divmod(minute, EPISODE_STEPS)
    numbers = [*COLUMNS.observation, *COLUMNS.action, "reward"]
    return pa.table(
        {
            "time": np.datetime64("2024-01-01", "s") + 60 * minute,
            "batch": period * PLANTS + plant,
            **{name: rng.normal(20, 10, len(plant)).round(4) for name in numbers},
            "failed": (age == EPISODE_STEPS - 1) & (plant % 2 == 0),
        }
    )


def write(path: Path, rows: int) -> None:
    is_csv = path.suffix == ".csv"
    writer = pyarrow.csv.CSVWriter if is_csv else pyarrow.parquet.ParquetWriter
    with writer(str(path), part(0, 1).schema) as file:
        for start in range(0, rows, 1_000_000):
            file.write_table(part(start, min(start + 1_000_000, rows)))


def load(path: Path) -> None:
    before = psutil.Process().memory_info().rss
    start = time.perf_counter()
    no_spaces = specs.EnvSpec(specs.UNKNOWN, specs.UNKNOWN)
    data = datasets.read(COLUMNS.read(path), no_spaces)
    seconds = time.perf_counter() - start
    # Linux's own count of the peak, which unlike getrusage's is not the parent's too.
    status = Path("/proc/self/status").read_text()
    rise = 1024 * int(status.partition("VmHWM:")[2].split()[0]) - before
    print(
        f"| {path.suffix[1:]} | {data.has_action.sum():,} | {path.stat().st_size / 1e6:,.0f} MB "
        f"| {seconds:.1f} s | {data.nbytes / 1e6:,.0f} MB | {rise / 1e6:,.0f} MB "
        f"| {rise / data.nbytes:.2f} |"
    )


def main(folder: Path, sizes: list[int]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    print("| format | rows | file | time | arrays | peak memory | ratio |", flush=True)
    for suffix in ("csv", "parquet"):
        for rows in sizes:
            if not (path := folder / f"{rows}x{READINGS}.{suffix}").exists():
                write(path, rows)
            subprocess.run([sys.executable, __file__, path], check=True)


if __name__ == "__main__":
    if (target := Path(sys.argv[1])).is_file():
        load(target)
    else:
        main(target, list(map(int, sys.argv[2:])) or [2_500_000, 5_000_000, 10_000_000])
