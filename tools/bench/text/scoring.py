#!/usr/bin/env python3
"""Checks flowtrain's text metrics against sacreBLEU, and its events against TensorBoard's reader.

Usage: scoring.py RUN SOURCE TARGET. RUN is the output folder of a translation run, and the others a plain test set.
It needs the sacrebleu and tensorboard packages.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import sacrebleu
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM

TOLERANCE = 0.01
AWKWARD = ["&amp;", "&quot;x&quot;", "&amp;lt;", "<skipped>", "3.5", "1,000", "2-3", "a-b", "...", ".,", "(x)", "it's"]
AWKWARD += ["\u00a0", "\u2028", "\x1f", "  ", "松", "😀", "e\u0301", "$5", "a/b", "[", "_", "9.", ".9", "É"]


def lines_of(path: Path) -> list[str]:
    return path.read_bytes().decode().split("\n")[:-1]


def compare(program: str, run: Path, source: Path, target: Path, beam: int, label: str) -> tuple[bool, list[str]]:
    """Returns whether the scores agree, and the model's outputs."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "outputs"
        command = [program, "eval", str(run), "--json", "--beam", str(beam), "--outputs", str(file)]
        command += ["--source", str(source), "--target", str(target)]
        ours = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["test"]["given"]
        outputs = lines_of(file)
    references = [lines_of(target)]
    bleu = sacrebleu.corpus_bleu(outputs, references).score
    chrf = sacrebleu.corpus_chrf(outputs, references).score
    print(f"{label}: BLEU {ours['bleu']:.4f} and {bleu:.4f}, chrF {ours['chrf']:.4f} and {chrf:.4f}")
    return abs(ours["bleu"] - bleu) < TOLERANCE and abs(ours["chrf"] - chrf) < TOLERANCE, outputs


def made_awkward(line: str, generator: random.Random) -> str:
    for _ in range(4):
        place = generator.randint(0, len(line))
        line = line[:place] + generator.choice(AWKWARD) + line[place:]
    return "x" + line


def events_agree(run: Path) -> bool:
    """Every training line of metrics.jsonl is one event, in the same order."""
    logged = [json.loads(line) for line in lines_of(run / "metrics.jsonl")]
    expected = [(line["step"], line["loss"]) for line in logged if line["event"] == "train"]
    found = [
        (event.step, value.tensor.float_val[0])
        for file in sorted((run / "tensorboard").iterdir())
        for event in EventFileLoader(str(file)).Load()
        for value in event.summary.value
        if value.tag == "train/loss"
    ]
    print(f"TensorBoard reads {len(found)} steps, of {len(expected)} in metrics.jsonl")
    return len(found) == len(expected) and all(
        a[0] == b[0] and abs(a[1] - b[1]) < 1e-5 for a, b in zip(found, expected, strict=True)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "source", "target"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--program", default=str(DEFAULT_PROGRAM))
    given = parser.parse_args()

    greedy, outputs = compare(given.program, given.run, given.source, given.target, 1, "greedy")
    beam, _ = compare(given.program, given.run, given.source, given.target, 4, "beam 4")
    generator = random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder) / "awkward"
        target.write_bytes("".join(made_awkward(line, generator) + "\n" for line in outputs).encode())
        awkward, _ = compare(given.program, given.run, given.source, target, 1, "awkward targets")
    return 0 if events_agree(given.run) and greedy and beam and awkward else 1


if __name__ == "__main__":
    sys.exit(main())
