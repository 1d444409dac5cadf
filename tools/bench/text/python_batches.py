#!/usr/bin/env python3
"""Takes an epoch of tokenized batches from a shuffled, compressed corpus, and prints tokens a second as JSON.

flowtrain.Batches takes turns with `datasets` streaming into a fast tokenizer. Both read the same zstd shards of JSONL
with the same tokenizer, shuffle, and give blocks of 1,024 tokens as NumPy arrays. `datasets` gets the fastest of
several set-ups, and a shuffle buffer, where flowtrain shuffles the whole corpus. Each clock covers the opening of the
corpus.
"""

import argparse
import gzip
import json
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

import datasets
import numpy as np
import torch
import transformers
import zstandard

import flowtrain

LENGTH, ROWS, SHARDS = 1024, 16, 8
JOB = f"""
data.web.files = "*.jsonl.zst"
vocab = {{ kind = "bpe", file = "tokenizer/tokenizer.json" }}
batch = {{ layout = "blocks", length = {LENGTH}, sequences = {ROWS} }}
model.kind = "transformer-lm"
"""


def write_corpus(texts: list[Path], megabytes: int, folder: Path) -> None:
    """Makes documents of 10 to 60 lines that are drawn from the texts."""
    lines = [line for text in texts for line in gzip.decompress(text.read_bytes()).decode().splitlines() if line]
    draws = random.Random(1)
    for shard in range(SHARDS):
        with zstandard.open(folder / f"{shard}.jsonl.zst", "wt") as file:
            size = 0
            while size < megabytes * 1e6 / SHARDS:
                size += file.write(
                    json.dumps({"text": "\n".join(draws.choices(lines, k=draws.randint(10, 60)))}) + "\n"
                )


def ours(folder: Path) -> Iterator[Any]:
    return (batch.target.ids for batch in flowtrain.Batches(folder / "job.toml"))


def theirs(folder: Path, workers: int) -> Iterator[Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "tokenizer", model_max_length=1 << 30)

    def blocks(texts: list[str]) -> dict[str, Any]:
        encoded = tokenizer.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ids = np.fromiter(chain.from_iterable([*each.ids, tokenizer.eos_token_id] for each in encoded), np.int32)
        return {"ids": list(ids[: len(ids) // (ROWS * LENGTH) * ROWS * LENGTH].reshape(-1, ROWS, LENGTH))}

    stream = datasets.load_dataset("json", data_files=str(folder / "*.jsonl.zst"), split="train", streaming=True)
    stream = stream.shuffle(seed=1, buffer_size=10_000)
    stream = stream.map(blocks, batched=True, input_columns="text", remove_columns="text")
    loader = torch.utils.data.DataLoader(stream, batch_size=None, num_workers=workers) if workers else stream
    return (np.asarray(row["ids"]) for row in loader)


def rate_of(batches: Callable[..., Iterator[Any]], *arguments: Any) -> float:
    start = time.perf_counter()
    tokens = sum(ids.size for ids in batches(*arguments))
    return float(tokens / (time.perf_counter() - start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, nargs="+", help="gzip files of text")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_corpus(given.texts, given.megabytes, folder)
        transformers.AutoTokenizer.from_pretrained(given.tokenizer).save_pretrained(folder / "tokenizer")
        (folder / "job.toml").write_text(JOB)
        # Workers come first, since the tokenizer gives up its threads in a process that forks after using them.
        trials = {workers: rate_of(theirs, folder, workers) for workers in (len(os.sched_getaffinity(0)), 0)}
        workers = max(trials, key=trials.__getitem__)
        turns = [(rate_of(ours, folder), rate_of(theirs, folder, workers)) for _ in range(given.rounds)]
    our_rate, their_rate = (median(rates) for rates in zip(*turns, strict=True))
    result = {"flowtrain": round(our_rate), "datasets": round(their_rate), "its workers": workers}
    print(json.dumps(result | {"ratio": round(our_rate / their_rate, 1)}))


if __name__ == "__main__":
    main()
