#!/usr/bin/env python3
"""Measures dedup and the global shuffle on a gzip file of tab-separated pairs, and prints the results as tables.

peers   `flowtrain feed` and the programs that people use instead, by turns, each writing one epoch to `wc -l`
scale   the corpus and ten times as much on standard input, and whether the budget changes the output
resume  from starting `flowtrain run` to its first step, after a stop early and late in an epoch
"""

import argparse
import fcntl
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM, Run, as_flags

FEED_JOB = """
[data.corpus]
files = {corpus}
format = "tsv"
dedup = true

[resources]
memory = {memory}
scratch = "scratch"
"""

# Records are cut to two tokens, so that a CPU gets through an epoch in seconds. The input side still does all its work.
MODEL_TABLES = """
[vocab]
kind = "word"
size = 64
max_unknown = 1

[batch]
tokens = 2000
length = 2
too_long = "keep_start"
pool = 20000

[model]
kind = "transformer"
layers = 1
dim = 8
heads = 1
ffn = 8

[train]
until = "2 epochs"
log_every = "1 steps"
"""

OPUSTRAINER_JOB = """
datasets:
  corpus: {corpus}
stages: [all]
all: [corpus 1, until corpus 1]
seed: 1
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=lambda name: Path(name).resolve())
    parser.add_argument("--only", choices=["peers", "scale", "resume"], action="append")
    parser.add_argument("--memory", default="256 MiB")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--opustrainer", default="opustrainer-train")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--lock", type=Path, help="a file to lock for each turn")
    return parser.parse_args()


@dataclass
class Turn:
    seconds: float
    mebibytes: float  # The peak of the largest process.
    output: str


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments = arguments
        self.folder = folder
        self.corpus = shlex.quote(str(arguments.corpus))
        names = {"corpus": json.dumps(str(arguments.corpus)), "memory": json.dumps(arguments.memory)}
        (folder / "feed.toml").write_text(FEED_JOB.format(**names))
        (folder / "train.toml").write_text(FEED_JOB.format(**names) + MODEL_TABLES)
        (folder / "opustrainer.yml").write_text(OPUSTRAINER_JOB.format(**names))

    @contextmanager
    def alone(self) -> Iterator[None]:
        with (self.arguments.lock or self.folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def feed(self, settings: dict[str, str] | None = None) -> str:
        return shlex.join([str(self.arguments.program.resolve()), "feed", "feed.toml", *as_flags(settings or {})])

    def time(self, line: str) -> Turn:
        """Runs a line of bash."""
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
            start = time.perf_counter()
            process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", line], cwd=self.folder, stdout=output, stderr=log
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            output.seek(0)
            log.seek(0)
            if status != 0:
                raise RuntimeError(f"{line} failed:\n{log.read()[-2000:]}")
            print(f"{seconds:6.2f} s  {line}", file=sys.stderr, flush=True)
            return Turn(seconds, usage.ru_maxrss / 1024, output.read())

    def compare(self, lines: dict[str, str], rounds: int) -> None:
        """Each line must print a count. Times are also given as multiples of the first one's."""
        turns: dict[str, list[Turn]] = {name: [] for name in lines}
        for _ in range(rounds):
            with self.alone():
                for name, line in lines.items():
                    turns[name].append(self.time(line))
        first = median(turn.seconds for turn in next(iter(turns.values())))
        print("\n| | Lines | Seconds | Range | Ratio | Peak MiB |\n|---|---|---|---|---|---|")
        for name, taken in turns.items():
            seconds = [turn.seconds for turn in taken]
            spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
            print(
                f"| {name} | {int(taken[0].output):,} | {median(seconds):.2f} | {spread} "
                f"| {median(seconds) / first:.2f} | {max(turn.mebibytes for turn in taken):,.0f} |",
                flush=True,
            )

    def peers(self) -> None:
        opustrainer = shlex.join([self.arguments.opustrainer, "--config", "opustrainer.yml", "--do-not-resume"])
        lines = {
            "flowtrain": f"{self.feed()} | wc -l",
            "OpusTrainer": f"{opustrainer} --temporary-directory . wc -l",
            # With no modifiers its workers only cost time, and so does shuffling ahead for an epoch that never comes.
            "OpusTrainer, tuned": f"{opustrainer} --sync --workers 0 --temporary-directory . wc -l",
            "pigz, awk, shuf": f"export LC_ALL=C; pigz -dc {self.corpus} | awk '!s[$0]++' | shuf | wc -l",
            "igzip alone": f"igzip -dc {self.corpus} | wc -l",
        }
        self.compare(lines, self.arguments.rounds)

    def scale(self) -> None:
        budgets = self.arguments.memory, "4 GiB"
        with self.alone():
            digests = {self.time(f"{self.feed({'resources.memory': budget})} | b2sum").output for budget in budgets}
        if len(digests) != 1:
            raise RuntimeError("the output depends on the budget")
        print(f"\nThe output is the same in {' and in '.join(budgets)}.")

        # Each copy's lines begin with its number, so that the distinct lines are ten times as many too.
        with self.alone():
            for copy in range(10):
                self.time(f"igzip -dc {self.corpus} | sed 's/^/{copy}/' | igzip -c > copy{copy}.gz")
            os.sync()
        feed = self.feed({"data.corpus.files": "-"})
        self.compare({"once": f"cat copy0.gz | {feed} | wc -l", "ten times": f"cat copy?.gz | {feed} | wc -l"}, 1)

    def resume(self) -> None:
        run = Run(self.arguments.program, self.folder / "train.toml", self.folder / "run")
        print("\n| Stopped at | Seconds, with scratch kept | Without |\n|---|---|---|")
        for share in (0.01, 0.99):
            with self.alone():
                run.train(*as_flags({"train.until": f"{share} epochs"}))
                # That job is finished, so its scratch has gone. A kill leaves the scratch, and the same checkpoint.
                rebuilt = seconds_to_first_step(run)
                kept = median(seconds_to_first_step(run) for _ in range(self.arguments.rounds))
            shutil.rmtree(self.folder / "scratch")
            print(f"| {share:.0%} | {kept:.3f} | {rebuilt:.2f} |", flush=True)


def seconds_to_first_step(run: Run) -> float:
    start = time.perf_counter()
    with subprocess.Popen(run.command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        log = ""
        for line in process.stderr:
            log += line
            if "loss" in line:
                seconds = time.perf_counter() - start
                process.send_signal(signal.SIGKILL)
                if "resuming from step" in log:
                    return seconds
    raise RuntimeError(f"the run did not resume:\n{log}")


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments, Path(folder))
        for name, measure in {"peers": bench.peers, "scale": bench.scale, "resume": bench.resume}.items():
            if name in (arguments.only or [name]):
                measure()


if __name__ == "__main__":
    main()
