#!/usr/bin/env python3
"""Times `flowtrain feed` on a Parquet column, beside pyarrow's reading of that column. It needs `pip install pyarrow`.

flowtrain's time is the whole process's, with its start, its checks of UTF-8 and its lines to /dev/null. pyarrow's is
that of the call alone, in a process that has imported it. A ratio above 1 means that flowtrain is faster.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.dataset  # read_table would import it within its time.
import pyarrow.parquet as pq

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM, as_flags


def save(texts: list[str], path: Path, megabytes: int, codec: str, group: int) -> None:
    """Writes the texts again and again, each with a number, so that no dictionary holds them."""
    copies = -(-megabytes * 10**6 // sum(map(len, texts)))
    column = pa.array((f"{copy} {text}" for copy in range(copies) for text in texts), pa.large_string())
    table = pa.table({"id": pa.array(range(len(column))), "text": column})
    pq.write_table(table, path, compression=codec, row_group_size=group)


def timed(work: Callable[[], object], who: int) -> tuple[float, float]:
    """Returns the seconds on the clock and of the CPU."""
    start, used = time.perf_counter(), sum(resource.getrusage(who)[:2])
    work()
    return time.perf_counter() - start, sum(resource.getrusage(who)[:2]) - used


def time_pyarrow(path: Path, whole: bool) -> tuple[float, float]:
    def work() -> object:
        if whole:
            return pq.read_table(path, columns=["text"])
        return sum(len(batch) for batch in pq.ParquetFile(path).iter_batches(columns=["text"]))

    return timed(work, resource.RUSAGE_SELF)


def compare(program: Path, path: Path, rounds: int) -> str:
    job = path.with_name("job.toml")
    job.write_text("")
    command = [str(program), "feed", str(job), *as_flags({"data.d": {"files": str(path), "shuffle": "none"}})]

    def feed() -> object:
        return subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)

    times: dict[str, list[tuple[float, float]]] = {"flowtrain": [], "read_table": [], "iter_batches": []}
    for _ in range(rounds):
        times["flowtrain"].append(timed(feed, resource.RUSAGE_CHILDREN))
        for name in ("read_table", "iter_batches"):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                times[name].append(pool.apply(time_pyarrow, (path, name == "read_table")))
    medians = {name: [median(values) for values in zip(*found, strict=True)] for name, found in times.items()}
    clock, cpu = medians.pop("flowtrain")
    ratios = (f"{name} {other[0] / clock:.2f} (CPU {other[1] / cpu:.2f})" for name, other in medians.items())
    return f"{clock:.2f} s, {cpu:.2f} s of CPU; against " + ", ".join(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=Path, help="plain JSONL with a key `text`")
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    arguments = parser.parse_args()
    with arguments.documents.open() as lines:
        documents = [json.loads(line)["text"] for line in lines]
    sentences = [line for text in documents for line in text.split("\n") if line]
    print(f"pyarrow {pyarrow.__version__}, {len(os.sched_getaffinity(0))} cores, {arguments.megabytes} MB of text")
    with tempfile.TemporaryDirectory() as folder:
        for name, texts, codec, group in [
            ("documents", documents, "snappy", 1000),
            ("documents", documents, "zstd", 1000),
            ("documents", documents, "snappy", 1 << 20),
            ("lines", sentences, "snappy", 100000),
        ]:
            path = Path(folder, "corpus.parquet")
            save(texts, path, arguments.megabytes, codec, group)
            print(
                f"{name}, {codec}, groups of {group}: {compare(arguments.program, path, arguments.rounds)}", flush=True
            )


if __name__ == "__main__":
    main()
