"""Gives flowtrain and OpusTrainer the same lines and the same YAML."""

import argparse
import gzip
import json
import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM

# As in OpusTrainer's YAML: the name and the probability, and then the options.
Modifier = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=lambda name: Path(name).resolve(), help="holds multi30k/ and opustrainer/")
    parser.add_argument("--opustrainer", default="opustrainer-train")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)


def lines_of(content: bytes) -> list[str]:
    return content.decode().split("\n")[:-1]


def multi30k(data: Path) -> list[str]:
    """The training pairs. One German line holds a tab, which becomes a space."""
    sides = (lines_of(gzip.decompress((data / f"multi30k/train.{side}.gz").read_bytes())) for side in ("en", "de"))
    return ["\t".join(text.replace("\t", " ") for text in pair) for pair in zip(*sides, strict=True)]


def aligned(data: Path, direction: str) -> list[str]:
    return lines_of((data / f"opustrainer/clean.{direction}.10").read_bytes())


class Job:
    """One epoch of the lines, as files in `folder`, and each program's command for it, less the trainer's."""

    def __init__(
        self, arguments: argparse.Namespace, folder: Path, lines: list[str], modifiers: list[Modifier]
    ) -> None:
        (folder / "corpus.tsv").write_bytes("".join(line + "\n" for line in lines).encode())
        config = {
            "datasets": {"corpus": "corpus.tsv"},
            "stages": ["all"],
            "all": ["corpus 1", "until corpus 1"],
            "modifiers": modifiers,
            "seed": 1,
        }
        (folder / "job.yml").write_text(json.dumps(config))
        # Without --sync, OpusTrainer also shuffles a second epoch, which nothing reads.
        flags = ["--config", str(folder / "job.yml"), "--do-not-resume", "--sync"]
        self.ours = [str(arguments.program), "opustrainer", *flags]
        self.theirs = [arguments.opustrainer, *flags]
