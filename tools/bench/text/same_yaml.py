#!/usr/bin/env python3
"""Runs configs/opustrainer/*.yml under flowtrain and under OpusTrainer, and compares what their trainers get.

Then it stops OpusTrainer inside each stage of a curriculum, and checks that flowtrain goes on from its state file with
the lines that OpusTrainer itself would. It exits with 1 if anything differs by more than chance.

It needs the `opustrainer` package, 0.5, in the Python that runs it.
"""

import argparse
import gzip
import math
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM

CONFIGS = Path(__file__).resolve().parents[3] / "configs" / "opustrainer"
OPUSTRAINER = [sys.executable, "-m", "opustrainer"]
# Begins each back-translated source. No modifier changes it, but for a rare typo.
MARK = "§"
# How many standard deviations apart two shares may be.
TOLERANCE = 4.5

Record = list[str]
Trait = Callable[[Record], bool]


def read_lines(path: Path) -> list[str]:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [" ".join(line.split()) for line in content.decode().split("\n")[:-1]]


def aligned_line(source: str, target: str) -> str:
    """Tokens as ICU would roughly cut them, with the words linked in their order."""
    sides = [re.findall(r"\w+|\W", text.replace(" ", "▁")) for text in (source, target)]
    words = [[place for place, token in enumerate(side) if token != "▁"] for side in sides]
    links = " ".join(f"{left}-{right}" for left, right in zip(*words, strict=False))
    return f"{' '.join(sides[0])}\t{' '.join(sides[1])}\t{links}\n"


def write_corpus(folder: Path, pairs: list[tuple[str, str]]) -> None:
    cut = len(pairs) * 3 // 4
    (folder / "corpus.tsv").write_text("".join(aligned_line(*pair) for pair in pairs[:cut]))
    (folder / "backtranslated.tsv").write_text("".join(aligned_line(f"{MARK} {s}", t) for s, t in pairs[cut:]))
    (folder / "text").write_text("".join(f"{source}\n{target}\n" for source, target in pairs))
    code = "import sentencepiece as s; s.SentencePieceTrainer.train(input='text', model_prefix='v', vocab_size=4000)"
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True, capture_output=True)
    (folder / "v.model").rename(folder / "vocab.spm")


def feed(program: list[str], config: Path, flags: list[str], lines: int) -> list[str]:
    """What a trainer gets that stops after so many lines."""
    command = [*program, "--config", str(config), *flags, "head", "-n", str(lines)]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} exited with {result.returncode}:\n{result.stderr.decode()[-2000:]}")
    return result.stdout.decode().split("\n")[:-1]


def traits(pairs: list[tuple[str, str]]) -> dict[str, Trait]:
    known = {word for source, _ in pairs for word in re.findall(r"\w+", source.lower())}
    letters = set(MARK).union(*(source + target + source.upper() + target.upper() for source, target in pairs))

    def noisy(record: Record) -> bool:
        return not letters.issuperset(record[1])

    return {
        "back-translated": lambda record: record[0].startswith(MARK),
        "upper case": lambda record: record[1].isupper(),
        "title case": lambda record: not record[1].isupper() and not re.search(r"(^| )[a-z]", record[1]),
        "no end mark": lambda record: record[1][-1] not in ".!?",
        "a new word in the source": lambda record: not known.issuperset(re.findall(r"\w+", record[0].lower())),
        "a line of noise": lambda record: record[0] == record[1],
        "noise among the words": lambda record: noisy(record) and record[0] != record[1],
        "two fields": lambda record: len(record) == 2,
        "three fields": lambda record: len(record) == 3,
    }


def compare(title: str, ours: list[str], theirs: list[str], kinds: dict[str, Trait]) -> bool:
    print(f"\n| {title}, {len(ours):,} lines | flowtrain | OpusTrainer | |\n|---|---|---|---|")
    agree = len(ours) == len(theirs) > 0
    for name, trait in kinds.items():
        shares = [sum(trait(line.split("\t")) for line in lines) / len(lines) for lines in (ours, theirs)]
        mean = sum(shares) / 2
        close = abs(shares[0] - shares[1]) <= TOLERANCE * math.sqrt(2 * mean * (1 - mean) / len(ours))
        print(f"| {name} | {shares[0]:.3%} | {shares[1]:.3%} | {'' if close else 'DIFFERENT'} |")
        agree = agree and close
    return agree


def check_configs(flowtrain: list[str], folder: Path, pairs: list[tuple[str, str]]) -> bool:
    write_corpus(folder, pairs)
    kinds = traits(pairs)
    first_stage = int(2 * (len(pairs) - len(pairs) * 3 // 4) / 0.4)
    agree = True
    for name in ("teacher", "student"):
        config = Path(shutil.copy(CONFIGS / f"{name}.yml", folder))
        # The flags are those of Mozilla's pipeline, on two cores.
        flags = ["-d", "--log-file", str(folder / "opustrainer.log"), "--log-level", "INFO", "-B", "128", "-b", "256"]
        ours, theirs = (feed(program, config, flags, 2 * first_stage) for program in (flowtrain, OPUSTRAINER))
        if name == "student":
            agree &= compare(name, ours, theirs, kinds)
            continue
        # Around the stage's end they differ on purpose, as OpusTrainer overshoots it.
        for title, part in (("pretrain", slice(first_stage - 500)), ("finetune", slice(first_stage + 500, None))):
            agree &= compare(f"{name}, {title}", ours[part], theirs[part], kinds)
    return agree


def check_takeover(flowtrain: list[str], folder: Path) -> bool:
    """Unshuffled, and with stages of whole rounds, the two must give the same lines from the same state."""
    for name, count in (("a", 20011), ("b", 5000)):
        (folder / f"{name}.tsv").write_text("".join(f"{name} {line}\t{'x' * 60}\n" for line in range(count)))
    config = folder / "stopped.yml"
    config.write_text(
        "datasets: {a: a.tsv, b: b.tsv}\nstages: [one, two]\nseed: 1\n"
        "one: [a 0.5, b 0.5, until b 3]\ntwo: [a 1, until a 2]\n"
    )
    state = folder / "stopped.yml.state"
    print("\n| OpusTrainer stopped after | It would feed | flowtrain feeds | |\n|---|---|---|---|")
    agree = True
    for stop in (1000, 13000, 33000, 55000):
        feed(OPUSTRAINER, config, ["-d", "-n", "-j", "0"], stop)
        saved = state.read_bytes()
        theirs = feed(OPUSTRAINER, config, ["-n", "-j", "0"], 10**9)
        state.write_bytes(saved)
        ours = feed(flowtrain, config, ["-n"], 10**9)
        # Within a round the order differs, and OpusTrainer ends the last one.
        same = 0 <= len(theirs) - len(ours) < 100 and sorted(ours) == sorted(theirs[: len(ours)])
        print(f"| {stop:,} | {len(theirs):,} | {len(ours):,} | {'the same lines' if same else 'DIFFERENT'} |")
        agree = agree and same
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="English sentences, such as Multi30k's train.en.gz")
    parser.add_argument("target", type=Path, help="their German translations")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    arguments = parser.parse_args()
    pairs = list(zip(read_lines(arguments.source), read_lines(arguments.target), strict=True))
    flowtrain = [str(arguments.program), "opustrainer"]
    with tempfile.TemporaryDirectory() as name:
        results = [check_configs(flowtrain, Path(name), pairs), check_takeover(flowtrain, Path(name))]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
