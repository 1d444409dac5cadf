#!/usr/bin/env python3
"""Measures what flowtrain takes at awkward sizes, on random corpora, and prints the results as tables.

datasets  thousands of two-sided .xz datasets, some larger than their dictionaries, under a limit of 1,024 open files
lines     lines of 50 MB in a budget of 128 MiB
"""

import argparse
import json
import lzma
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM, as_flags

MIB = 1 << 20
TINY_MODEL = {"model.layers": 1, "model.dim": 16, "model.heads": 2, "batch.tokens": 256, "resources.devices": ["cpu"]}


@dataclass
class Usage:
    seconds: float
    peak_mib: int
    threads: int
    files: int


def limit_open_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def measure(command: list[str], folder: Path) -> Usage:
    """Threads and files are sampled, and the memory is the kernel's own figure."""
    threads = files = 0
    start = time.perf_counter()
    with (folder / "log").open("wb") as log:
        timed = ["/usr/bin/time", "-f", "%M", "-o", "peak", *command]
        process = subprocess.Popen(
            timed, cwd=folder, stdout=subprocess.DEVNULL, stderr=log, preexec_fn=limit_open_files
        )
        while process.poll() is None:
            try:
                child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0]
                threads = max(threads, len(os.listdir(f"/proc/{child}/task")))
                files = max(files, len(os.listdir(f"/proc/{child}/fd")))
            except (OSError, IndexError):
                pass
            time.sleep(0.02)
    if process.returncode != 0:
        raise RuntimeError((folder / "log").read_text()[-2000:])
    return Usage(time.perf_counter() - start, int((folder / "peak").read_text()) >> 10, threads, files)


def random_text(size: int, line_end: str = "\n") -> str:
    generator = random.Random(size)
    words = ["".join(generator.choices("abcdefghijklmnop", k=generator.randint(2, 8))) for _ in range(500)]
    lines = [" ".join(generator.choices(words, k=10)) + line_end for _ in range(size // 50)]
    return "".join(lines)


def datasets(arguments: argparse.Namespace, folder: Path) -> None:
    for name, size in (("small", 20_000), ("large", 8 * MIB)):
        (folder / f"{name}.xz").write_bytes(lzma.compress(random_text(size).encode()))
    print("| Datasets | Shuffle | Seconds to train 5 steps | Peak memory, MiB | Threads | Open files |")
    print("|---|---|---|---|---|---|")
    for count, shuffle in ((200, "global"), (600, "global"), (2000, "global"), (2000, "none")):
        job = ""
        for index in range(count):
            file = "large.xz" if index % 40 == 0 else "small.xz"
            job += f'[data.d{index}]\nsource = "{file}"\ntarget = "{file}"\nshuffle = "{shuffle}"\n'
        job += "[[stage]]\nmix = { " + ", ".join(f"d{index} = 1" for index in range(count)) + " }\n"
        (folder / "job.toml").write_text(job)
        settings = {**TINY_MODEL, "model.kind": "transformer", "vocab.kind": "word", "train.until": "5 steps"}
        command = [str(arguments.program), "run", "--restart", *as_flags(settings)]
        turns = [measure(command, folder) for _ in range(arguments.rounds)]
        peaks = (max(getattr(turn, name) for turn in turns) for name in ("peak_mib", "threads", "files"))
        seconds = median(turn.seconds for turn in turns)
        print(f"| {count} | {shuffle} | {seconds:.1f} | {' | '.join(map(str, peaks))} |", flush=True)


def lines(arguments: argparse.Namespace, folder: Path) -> None:
    line = random_text(50_000_000, line_end=" ")[:50_000_000]
    with (folder / "long.jsonl").open("w") as objects, (folder / "long.txt").open("w") as plain:
        for index in range(6):
            objects.write(json.dumps({"text": f"{index} {line}"}) + "\n")
            plain.write(f"{index} {line}\n")
    (folder / "job.toml").write_text("")
    model = {**TINY_MODEL, "model.kind": "transformer-lm", "batch.layout": "blocks", "train.until": "1 epoch"}
    pieces = {**model, "vocab.size": 1000, "vocab.sample": "1 MiB"}
    batches = ["profile", "--input-only", "--for", "10 min"]
    cases: list[tuple[str, list[str], dict[str, Any]]] = [
        ("`feed`", ["feed"], {"train.until": "2 epochs"}),
        ("batches of characters", batches, {**model, "vocab.kind": "char"}),
        ("batches of pieces", batches, pieces),
    ]
    print("| Work | File | Shuffle | Peak MiB, 1 thread | 4 threads | 16 threads |\n|---|---|---|---|---|---|")
    for name, words, settings in cases:
        for file, shuffle in (("long.txt", "none"), ("long.jsonl", "none"), ("long.jsonl", "global")):
            data = {"data.long": {"files": file, "shuffle": shuffle}, "resources.memory": "128 MiB"}
            peaks = [
                measure(
                    [str(arguments.program), *words, *as_flags({**settings, **data, "resources.threads": threads})],
                    folder,
                ).peak_mib
                for threads in (1, 4, 16)
            ]
            print(f"| {name} | {file} | {shuffle} | {' | '.join(map(str, peaks))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["datasets", "lines"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    arguments = parser.parse_args()
    arguments.program = arguments.program.resolve()
    with tempfile.TemporaryDirectory() as folder:
        (datasets if arguments.part == "datasets" else lines)(arguments, Path(folder))


if __name__ == "__main__":
    main()
