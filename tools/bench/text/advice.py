#!/usr/bin/env python3
"""Profiles a job's input with one worker for a node, follows the advice to raise that, and compares the gains."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM


def profile(arguments: argparse.Namespace, workers: int) -> Any:
    command = [arguments.program, "profile", arguments.job, "--input-only", "--json", "--for", "4 s", *arguments.flags]
    command += ["--set", f"node.{arguments.kind}.workers={workers}"]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def steady_rate(found: Any) -> Any:
    return found["records_per_s"] * found["seconds"] / (found["seconds"] - found["startup_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to flowtrain.")
    parser.add_argument("job", type=Path)
    parser.add_argument("kind", help="such as tokenize")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    arguments, flags = parser.parse_known_args()
    arguments.flags = flags
    predicted, measured = [], []
    for _ in range(arguments.rounds):
        before = profile(arguments, 1)
        predicted.append(before["gain"])
        measured.append(steady_rate(profile(arguments, before["cores"])) / steady_rate(before))
    verdict = {key: before[key] for key in ("bottleneck", "next", "advice")}
    print(json.dumps(verdict | {"predicted": round(median(predicted), 2), "measured": round(median(measured), 2)}))


if __name__ == "__main__":
    main()
