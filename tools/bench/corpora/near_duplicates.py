#!/usr/bin/env python3
"""Measures near-dedup: its speed beside datatrove's on one core, the copies that it finds, and its bounds.

It needs `pip install 'datatrove[processing]' spacy orjson zstandard`, and GNU time.
"""

import argparse
import filecmp
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.logging import logger
from write_jobs import by_turns, keep_to_one_core, megabytes, read_rows, seconds_of, write_corpus, write_documents

BANDS, ROWS, SHINGLE = 14, 8, 5


def with_copies(words: list[str], count: int, length: int) -> Iterator[str]:
    """Gives texts of real words in a random order. One in five is a recent text with one word changed."""
    draw = random.Random(1)
    recent: list[list[str]] = []
    for number in range(count):
        text = list(draw.choice(recent)) if number % 5 == 4 else draw.choices(words, k=length)
        text[draw.randrange(length)] = draw.choice(words)
        recent = [*recent[-99:], text]
        yield " ".join(text)


def run_peer(source: Path, folder: Path) -> None:
    """Runs datatrove's four stages, whose defaults are the same bands. The result is in `folder`/out."""
    shutil.rmtree(folder, ignore_errors=True)
    signatures, buckets, removals, out, logs = (str(folder / name) for name in ["sig", "buckets", "ids", "out", "logs"])
    reader = str(source.parent)
    for tasks, steps in [
        (1, [JsonlReader(reader), dedup.MinhashDedupSignature(signatures)]),
        (BANDS, [minhash.MinhashDedupBuckets(signatures, buckets)]),
        (1, [minhash.MinhashDedupCluster(buckets, removals)]),
        (1, [JsonlReader(reader), minhash.MinhashDedupFilter(removals), JsonlWriter(out, compression=None)]),
    ]:
        LocalPipelineExecutor(steps, tasks=tasks, workers=1, logging_dir=logs, skip_completed=False).run()


def speed(words: list[str], folder: Path, rounds: int) -> None:
    keep_to_one_core()
    small, large = folder / "small" / "a.jsonl", folder / "large" / "a.jsonl"
    write_documents(small, with_copies(words, 2000, 500))
    write_documents(large, with_copies(words, 40000, 500))
    run_peer(small, folder / "peer")
    write_corpus({"files": str(small), "near_dedup": True}, folder / "out.jsonl")
    theirs = read_rows(folder / "peer" / "out" / "00000.jsonl")
    print(f"of 2000, flowtrain keeps {len(read_rows(folder / 'out.jsonl'))}, and datatrove {len(theirs)}")
    dataset = {"files": str(large), "near_dedup": True}
    by_turns(
        rounds,
        flowtrain=lambda: megabytes(large) / write_corpus(dataset, folder / "out.jsonl")[0],
        datatrove=lambda: megabytes(small) / seconds_of(lambda: run_peer(small, folder / "peer")),
    )


def rates(words: list[str], folder: Path) -> None:
    """Plants a copy of each text, whose window on the same words is shifted to give a known similarity."""
    draw, count, shingles = random.Random(1), 5000, 200
    plain = sorted({word for word in words if word.isascii() and word.isalpha()})
    for shift in [67, 50, 35, 22, 11]:
        runs = [draw.choices(plain, k=shingles + SHINGLE - 1 + shift) for _ in range(count)]
        write_documents(folder / "a.jsonl", (" ".join(text) for run in runs for text in (run[:-shift], run[shift:])))
        write_corpus({"files": str(folder / "a.jsonl"), "near_dedup": True}, folder / "out.jsonl")
        kept = [int(row["id"]) % 2 for row in read_rows(folder / "out.jsonl")]
        similarity = (shingles - shift) / (shingles + shift)
        print(
            f"similarity {similarity:.2f}: found {1 - sum(kept) / count:.1%}, "
            f"predicted {1 - (1 - similarity**ROWS) ** BANDS:.1%}; originals lost: {count - kept.count(0)}"
        )


def bounds(words: list[str], folder: Path, rounds: int) -> None:
    """The hashes of 250,000 texts are as large as the budget."""
    source, tight, free = folder / "a.jsonl", folder / "tight.jsonl", folder / "free.jsonl"
    for count in [250000, 1250000, 2500000]:
        write_documents(source, with_copies(words, count, 40))
        dataset = {"files": str(source), "near_dedup": True}
        turns = [write_corpus(dataset, tight, {"resources.memory": "64 MiB"}) for _ in range(rounds)]
        seconds, peak = write_corpus(dataset, free, {"resources.memory": "8 GiB"})
        print(
            f"{count} texts, {megabytes(source):.0f} MB: {median(turn[0] for turn in turns):.1f} s and "
            f"{max(turn[1] for turn in turns)} MiB in 64 MiB; {seconds:.1f} s and {peak} MiB unbounded; "
            f"the same bytes: {filecmp.cmp(tight, free, shallow=False)}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "rates", "bounds"])
    parser.add_argument("documents", type=Path, help="JSONL, perhaps in zstd, whose key `text` gives the words")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    logger.disable("datatrove")
    words = [word for row in read_rows(arguments.documents) for word in row["text"].split()]
    with tempfile.TemporaryDirectory() as folder:
        if arguments.measure == "rates":
            rates(words, Path(folder))
        else:
            (speed if arguments.measure == "speed" else bounds)(words, Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
