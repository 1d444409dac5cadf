#!/usr/bin/env python3
"""Writes the GPU benchmarks' jobs and random corpora into a folder.

Only their shapes matter: word frequencies follow Zipf's law, and sentence lengths are log-normal with a mean of 28.
"""

import argparse
import gzip
import shutil
from pathlib import Path
from typing import Any

import numpy as np


def write_lines(path: Path, lengths: Any, words: int, generator: np.random.Generator) -> None:
    names = np.array([f"w{i}" for i in range(words)], dtype=object)
    text = names[(words ** generator.random(lengths.sum())).astype(int) - 1]
    lines = (" ".join(line) + "\n" for line in np.split(text, lengths.cumsum()[:-1]))
    path.write_bytes(gzip.compress("".join(lines).encode(), compresslevel=1))


def write_vocabulary(path: Path, size: int) -> int:
    """Gives the number of words in it."""
    path.write_text("".join(f"{token}\n" for token in ["<unk>", "</s>", *(f"w{i}" for i in range(size - 2))]))
    return size - 2


def write_all(folder: Path) -> None:
    shutil.copytree(Path(__file__).resolve().parents[1] / "jobs", folder, dirs_exist_ok=True)
    generator = np.random.default_rng(1)
    words = write_vocabulary(folder / "gpt2.words", 50257)
    write_lines(folder / "gpt2.txt.gz", np.full(4000, 1000), words, generator)

    words = write_vocabulary(folder / "elmo.words", 100_000)
    write_lines(folder / "elmo.txt.gz", np.full(60_000, 25), words, generator)

    words = write_vocabulary(folder / "base.words", 32000)
    targets = generator.lognormal(3.15, 0.55, 140_000)
    sources = targets * generator.lognormal(0, 0.2, len(targets))
    for side, lengths in (("source", sources), ("target", targets)):
        write_lines(folder / f"base.{side}.gz", lengths.clip(1, 199).astype(int), words, generator)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_all(parser.parse_args().folder)
