#!/usr/bin/env python3
"""Measures lines a second through the modifiers of Mozilla's curricula, in flowtrain and in OpusTrainer.

From the same YAML, each program shuffles a corpus, modifies it, and writes one epoch to `wc -l`. OpusTrainer's batch,
chunk and worker settings are searched first. Then the two run by turns, and the medians are printed as a table.

surface  UpperCase, TitleCase, RemoveEndPunct, Typos and Noise, on copies of Multi30k
teacher  the same and Tags, on the same pairs as ICU-style tokens, with alignments along the diagonal
student  the same, with alignments written for SentencePiece's pieces
"""

import argparse
import fcntl
import itertools
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from modifier_jobs import Job, Modifier, add_arguments, multi30k

SURFACE: list[Modifier] = [
    {"UpperCase": 0.07},
    {"TitleCase": 0.05},
    {"RemoveEndPunct": 0.2},
    {"Typos": 0.05},
    {"Noise": 0.0005},
]
TAGS: Modifier = {"Tags": 0.005, "augment": 1, "tag": 0, "custom_detok_src": "icu:en", "custom_detok_trg": "icu:de"}
# Copies of Multi30k, for some seconds of OpusTrainer. Each is a whole number of its largest rounds.
COPIES = {"surface": 50, "teacher": 2, "student": 2}
# It stands for the trainer, and prints the time of the first byte and the number of lines.
READER = ["sh", "-c", "head -c 1 >/dev/null; date +%s.%N; exec wc -l"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser)
    parser.add_argument("--only", choices=list(COPIES), action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--lock", type=Path, help="a file to lock for each turn")
    return parser.parse_args()


def tokenized(pair: str) -> str:
    source, target = (re.findall(r"\w+|\S", re.sub(r"\s+", "▁", text)) for text in pair.split("\t"))
    words = ([index for index, token in enumerate(tokens) if token != "▁"] for tokens in (source, target))
    links = (f"{left}-{right}" for left, right in zip(*words, strict=False))
    return "\t".join(" ".join(field) for field in (source, target, links))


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
    grid = [(*size, workers) for size in sizes if size[0] <= lines for workers in (0, 2, 4)]
    return max(sorted(grid, key=speed)[-3:], key=lambda settings: median(speed(settings) for _ in range(3)))


def measure(arguments: argparse.Namespace, name: str, folder: Path) -> None:
    pairs, modifiers = multi30k(arguments.data), SURFACE
    if name != "surface":
        pieces = {f"spm_vocab_{side}": str(arguments.data / "opustrainer/vocab.zhen.spm") for side in ("src", "trg")}
        pairs, modifiers = list(map(tokenized, pairs)), [*SURFACE, TAGS | (pieces if name == "student" else {})]
    lock = arguments.lock or folder / "lock"
    lines = pairs * COPIES[name]
    sample = lines[: len(lines) // 10]
    settings = best_settings(Job(arguments, folder, sample, modifiers), len(sample), lock)

    job = Job(arguments, folder, lines, modifiers)
    turns = []
    for _ in range(arguments.rounds):
        with lock.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            turns.append((run([*job.ours, *READER]), theirs(job, settings)))
    for span in ("whole", "flowing"):
        our_speed, their_speed = (median(getattr(turn, span) for turn in side) for side in zip(*turns, strict=True))
        print(
            f"| {name} | {len(lines):,} | {span} | {our_speed:,.0f} | {their_speed:,.0f} "
            f"| {our_speed / their_speed:.1f} | {', '.join(map(str, settings))} |",
            flush=True,
        )


def main() -> None:
    arguments = parse_arguments()
    print("| Modifiers | Lines | Timed | flowtrain | OpusTrainer | Ratio | Its batch, chunk and workers |")
    print("|---|---|---|---|---|---|---|")
    for name in arguments.only or COPIES:
        with tempfile.TemporaryDirectory() as folder:
            measure(arguments, name, Path(folder))


if __name__ == "__main__":
    main()
