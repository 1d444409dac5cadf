#!/usr/bin/env python3
"""Tokenizes text with flowtrain and with spm_encode by turns, on one core, and prints their median speeds as a table.

Each turn is a whole process: it loads the model, starts with an empty cache, reads the text once and prints the ids,
which must be the same. Each file is also timed with its letters shuffled within pairs of words, so that few words
repeat, and with its spaces removed, so that a line is one word.
"""

import argparse
import fcntl
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM, read_text

LEARNED = "--character_coverage=1 --eos_id=1 --bos_id=-1"
MODELS = {
    "learned": LEARNED,
    "learned, lossless": f"{LEARNED} --normalization_rule_name=identity --remove_extra_whitespaces=false "
    "--allow_whitespace_only_pieces=true --byte_fallback=true",
    "unigram": "--model_type=unigram",
    "BPE": "--model_type=bpe",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", help="each a file, plain or gzip, or several joined by commas")
    parser.add_argument("--size", type=int, default=8000, help="pieces in each model")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM.with_name("flowtrain-tokenize"))
    parser.add_argument("--lock", type=Path, help="a file to lock while timing")
    return parser.parse_args()


def with_new_words(text: str) -> str:
    """Joins words in pairs and shuffles their letters."""
    generator = random.Random(1)
    lines = []
    for line in text.split("\n"):
        words = line.split()
        pairs = ("".join(words[start : start + 2]) for start in range(0, len(words), 2))
        lines.append(" ".join("".join(generator.sample(pair, len(pair))) for pair in pairs))
    return "\n".join(lines)


def train(text: Path, flags: str, size: int, prefix: Path) -> Path:
    command = ["spm_train", f"--input={text}", f"--model_prefix={prefix}", f"--vocab_size={size}", *flags.split()]
    subprocess.run([*command, "--hard_vocab_limit=false"], check=True, capture_output=True)
    return prefix.with_suffix(".model")


def timed(command: list[str], text: Path) -> tuple[float, bytes]:
    with text.open("rb") as source, tempfile.TemporaryFile() as ids:
        start = time.perf_counter()
        subprocess.run(command, stdin=source, stdout=ids, check=True)
        seconds = time.perf_counter() - start
        ids.seek(0)
        return seconds, ids.read()


def compare(arguments: argparse.Namespace, model: Path, text: Path) -> str:
    """The two speeds and their ratio, as cells."""
    commands = [str(arguments.program), str(model)], ["spm_encode", f"--model={model}", "--output_format=id"]
    turns = []
    for _ in range(arguments.rounds):
        (ours, our_ids), (theirs, their_ids) = (timed(command, text) for command in commands)
        if our_ids != their_ids:
            raise RuntimeError(f"the ids differ for {text.stem} with {model.stem}")
        turns.append((ours, theirs))
    ours, theirs = (text.stat().st_size / 1e6 / median(seconds) for seconds in zip(*turns, strict=True))
    return f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.1f}"


def measure(arguments: argparse.Namespace, corpus: str, folder: Path) -> None:
    paths = [Path(name) for name in corpus.split(",")]
    text = "".join(read_text(path) for path in paths)
    variants = {"as it is": text, "new words": with_new_words(text), "no spaces": text.replace(" ", "")}
    for variant, content in variants.items():
        (folder / variant).write_bytes(content.encode())
    for name, flags in MODELS.items():
        model = train(folder / "as it is", flags, arguments.size, folder / name)
        with (arguments.lock or folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for variant, content in variants.items():
                words = content.split()
                repeats = f"{1 - len(set(words)) / len(words):.0%}"
                speeds = compare(arguments, model, folder / variant)
                print(f"| {paths[0].parent.name}, {variant} | {repeats} | {name} | {speeds} |", flush=True)


def main() -> None:
    arguments = parse_arguments()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Text | Repeated words | Model | flowtrain, MB/s | spm_encode, MB/s | Ratio |\n|---|---|---|---|---|---|")
    for corpus in arguments.corpora:
        with tempfile.TemporaryDirectory() as folder:
            measure(arguments, corpus, Path(folder))


if __name__ == "__main__":
    main()
