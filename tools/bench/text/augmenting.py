#!/usr/bin/env python3
"""Measures lines a second through five modifiers at Mozilla's rates, in flowtrain and in OpusTrainer.

From the same YAML, each program shuffles Multi30k, modifies it, and writes one epoch to `wc -l`. OpusTrainer's batch,
chunk and worker settings are searched first. Then the two run by turns, and the medians are printed as a table.
"""

import argparse
import fcntl
import itertools
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from modifier_jobs import Job, Modifier, add_arguments, multi30k

MODIFIERS: list[Modifier] = [
    {"UpperCase": 0.07},
    {"TitleCase": 0.05},
    {"RemoveEndPunct": 0.2},
    {"Typos": 0.05},
    {"Noise": 0.0005},
]
# It stands for the trainer, and prints the time of the first byte and the number of lines.
READER = ["sh", "-c", "head -c 1 >/dev/null; date +%s.%N; exec wc -l"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser)
    parser.add_argument("--copies", type=int, default=50, help="of Multi30k in the corpus")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--lock", type=Path, help="a file to lock for each turn")
    return parser.parse_args()


@dataclass
class Turn:
    """In lines a second."""

    whole: float
    flowing: float  # From the first byte on, which leaves out the start and the shuffle.


def run(command: list[str]) -> Turn:
    start = time.time()
    first_byte, lines = subprocess.run(command, capture_output=True, check=True).stdout.split()
    end = time.time()
    return Turn(int(lines) / (end - start), int(lines) / (end - float(first_byte)))


def theirs(job: Job, settings: tuple[int, int, int]) -> Turn:
    flags = zip(("--batch-size", "--chunk-size", "--workers"), map(str, settings), strict=True)
    return run([*job.theirs, *itertools.chain(*flags), *READER])


def best_settings(job: Job, lines: int, lock: Path) -> tuple[int, int, int]:
    """The batch size, chunk size and workers. The best few are timed again, as one turn may be lucky."""

    def speed(settings: tuple[int, int, int]) -> float:
        with lock.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            result = theirs(job, settings).flowing
        print(f"{result:10,.0f} lines/s with {settings}", file=sys.stderr, flush=True)
        return result

    sizes = [(100, 16), (100, 100), (250, 125), (1000, 125), (1000, 1000), (5800, 725), (29000, 1000), (29000, 7250)]
    sizes += [(145000, 1000), (145000, 7250)]
    # The first batch is made before the clock starts, so it must be a small part of the lines.
    grid = [(*size, workers) for size in sizes if 5 * size[0] <= lines for workers in (0, 2, 4)]
    return max(sorted(grid, key=speed)[-3:], key=lambda settings: median(speed(settings) for _ in range(3)))


def measure(arguments: argparse.Namespace, folder: Path) -> None:
    lock = arguments.lock or folder / "lock"
    lines = multi30k(arguments.data) * arguments.copies
    sample = lines[: len(lines) // 10]
    settings = best_settings(Job(arguments, folder, sample, MODIFIERS), len(sample), lock)

    job = Job(arguments, folder, lines, MODIFIERS)
    turns = []
    for _ in range(arguments.rounds):
        with lock.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            turns.append((run([*job.ours, *READER]), theirs(job, settings)))
    for span in ("whole", "flowing"):
        our_speed, their_speed = (median(getattr(turn, span) for turn in side) for side in zip(*turns, strict=True))
        print(
            f"| {len(lines):,} | {span} | {our_speed:,.0f} | {their_speed:,.0f} "
            f"| {our_speed / their_speed:.1f} | {', '.join(map(str, settings))} |",
            flush=True,
        )


def main() -> None:
    arguments = parse_arguments()
    print("| Lines | Timed | flowtrain | OpusTrainer | Ratio | Its batch, chunk and workers |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        measure(arguments, Path(folder))


if __name__ == "__main__":
    main()
