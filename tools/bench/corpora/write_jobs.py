"""Runs jobs that write a corpus, for the comparisons with other cleaning tools."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any

import zstandard

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM, as_flags

PROGRAM = Path(os.environ.get("FLOWTRAIN", DEFAULT_PROGRAM))


def read_rows(path: Path) -> list[Any]:
    with zstandard.open(path, "rb") if path.suffix == ".zst" else path.open("rb") as file:
        return [json.loads(line) for line in file.read().splitlines()]


def write_documents(path: Path, texts: Iterable[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        for number, text in enumerate(texts):
            print(json.dumps({"id": str(number), "text": text}, ensure_ascii=False), file=file)


def write_corpus(dataset: dict[str, Any], path: Path, settings: dict[str, Any] | None = None) -> tuple[float, int]:
    """Runs a job anew, and returns its seconds and its peak of memory in MiB."""
    job, peak = path.with_name("job.toml"), path.with_name("peak")
    job.write_text("")
    path.unlink(missing_ok=True)
    flags = as_flags({"data.d": dataset, "write.path": str(path), **(settings or {})})
    command = ["/usr/bin/time", "-f", "%M", "-o", str(peak), str(PROGRAM), "run", str(job), "--restart", *flags]
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    return time.perf_counter() - start, int(peak.read_text()) // 1024


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def by_turns(rounds: int, **rates: Callable[[], float]) -> None:
    """Prints the median of each program's MB/s, and the first one's ratio to each of the others."""
    turns = [[rate() for rate in rates.values()] for _ in range(rounds)]
    medians = [median(values) for values in zip(*turns, strict=True)]
    for name, rate in zip(rates, medians, strict=True):
        print(f"  {name}: {rate:.3f} MB/s, ratio {medians[0] / rate:.1f}", flush=True)


def keep_to_one_core() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def megabytes(path: Path) -> float:
    return path.stat().st_size / 1e6
