#!/usr/bin/env python3
"""Checks ranks at a real size: `sharding` trains a model of 57M parameters, and `cleaning` divides a [write].

TEXT is a file of English sentences, plain or gzip. It needs mpirun and GNU time, and exits with 1 if a check fails.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from runs import DEFAULT_PROGRAM, as_flags, read_text

TRAINING = """
data.text.files = "train.txt"
vocab.kind = "char"
model = { kind = "transformer-lm", layers = 8, dim = 768, heads = 12, ffn = 3072, dropout = 0 }
batch = { length = 32, sequences = 4, pool = 4096 }
optimizer = { kind = "adamw", rate = 1e-4, schedule = "constant", warmup = "2 steps" }
train.log_every = "1 step"
checkpoint = { every = "2 steps", keep = 1 }
resources.shard = "optimizer"
"""
CLEANING = """
data.web = { files = "pages/*.jsonl", clean = "fineweb", dedup = true, near_dedup = true }
write = { path = "clean.jsonl.zst", shard_size = "1 GiB" }
"""


class Bench:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder
        self.failures = 0

    def run(self, ranks: int, settings: dict[str, Any], *flags: str) -> float:
        """Runs the job with each rank on one core, and returns its seconds. Each rank adds its peak to `peaks`."""
        (self.folder / "peaks").unlink(missing_ok=True)
        command = [
            "/usr/bin/time",
            "-a",
            "-f",
            "%M",
            "-o",
            "peaks",
            str(self.program),
            "run",
            *as_flags(settings),
            *flags,
        ]
        launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "hwthread:overload-allowed"]
        launcher += ["--mca", "mpi_yield_when_idle", "1", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
        start = time.perf_counter()
        result = subprocess.run(
            [*launcher, "-n", str(ranks), *command], cwd=self.folder, capture_output=True, check=False
        )
        if result.returncode != 0:
            raise RuntimeError(result.stderr.decode())
        return time.perf_counter() - start

    def peak(self) -> int:
        return 1024 * max(map(int, (self.folder / "peaks").read_text().split()))

    def judge(self, claim: str, holds: bool) -> None:
        print(f"{'ok' if holds else 'FAILED':6} {claim}", flush=True)
        self.failures += not holds

    def losses(self, output: str) -> list[float]:
        return [json.loads(line)["loss"] for line in (self.folder / output / "metrics.jsonl").read_text().splitlines()]


def check_sharding(bench: Bench, text: str) -> None:
    (bench.folder / "train.txt").write_text(text[:100_000])
    (bench.folder / "job.toml").write_text(TRAINING)
    parameters = 8 * 12 * 768 * 768
    bench.run(1, {"output": "one", "train.until": "8 steps"})
    alone = bench.peak()
    bench.run(4, {"output": "four", "train.until": "4 steps"})
    saved = (alone - bench.peak()) / parameters
    peaks = f"one rank peaks at {alone >> 20:,} MiB, and the highest of four at {bench.peak() >> 20:,}"
    bench.judge(f"{peaks}: {saved:.1f} bytes a parameter less", saved >= 5)
    for step, (ranks, shard) in enumerate([(1, "none"), (2, "optimizer"), (3, "none"), (3, "optimizer")], 5):
        bench.run(ranks, {"output": "four", "train.until": f"{step} steps", "resources.shard": shard})
    error = max(abs(ours / theirs - 1) for ours, theirs in zip(bench.losses("four"), bench.losses("one"), strict=True))
    bench.judge(f"on four ranks, and then on one, two and three, the losses differ by {error:.1e}", error < 1e-4)


def check_cleaning(bench: Bench, text: str, rounds: int) -> None:
    sentences = text.splitlines()
    draws = random.Random(1)
    (bench.folder / "pages").mkdir()
    pages: list[str] = []
    for number in range(12):
        with (bench.folder / "pages" / f"{number:02}.jsonl").open("w") as file:
            for _ in range(10_000):
                # One page in ten is a copy of an earlier one, and one in ten a near copy.
                kind = draws.randrange(10) if pages else 2
                fresh = "\n".join(" ".join(draws.sample(sentences, 5)) for _ in range(8))
                pages.append(fresh if kind > 1 else draws.choice(pages) + kind * f" {draws.choice(sentences)}")
                print(json.dumps({"text": pages[-1]}), file=file)
    (bench.folder / "job.toml").write_text(CLEANING)
    seconds: dict[int, list[float]] = {1: [], 2: [], 3: []}
    results = set()
    for ranks in [1, 2] * rounds + [3]:
        seconds[ranks].append(bench.run(ranks, {}, "--restart"))
        digest = subprocess.check_output("zstd -dc clean.jsonl.zst/* | sha256sum", shell=True, cwd=bench.folder)
        counts = json.loads((bench.folder / "runs/job/report.json").read_text())["data"]["web"]
        results.add((digest, json.dumps(counts)))
    bench.judge(f"one, two and three ranks keep the same records: {counts}", len(results) == 1)
    one, two = median(seconds[1]), median(seconds[2])
    bench.judge(f"one rank takes {one:.1f} s, and two {two:.1f} s: {one / two:.2f} times as fast", one / two >= 1.7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=("sharding", "cleaning"))
    parser.add_argument("text", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(given.program, Path(folder))
        if given.check == "sharding":
            check_sharding(bench, read_text(given.text))
        else:
            check_cleaning(bench, read_text(given.text), given.rounds)
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
