#!/usr/bin/env python3
"""Generates one sequence in flowtrain and in llama.cpp by turns, and prints their start and speed as JSON.

A start is the time of a whole process that generates one token. The speed comes from how much longer a process takes
for more tokens. llama.cpp gets the model in fp32, f16 and bf16, and is left out if `llama-completion` is not on PATH.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from runs import DEFAULT_PROGRAM

PROMPT = "The history of the printing press begins"


def seconds_of(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a RUN, such as hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu", help="cpu or cuda:0")
    parser.add_argument("--program", default=str(DEFAULT_PROGRAM))
    given = parser.parse_args()
    ours = [given.program, "generate", given.model, "--prompt", PROMPT, "--keep-going"]
    # Each command lacks only its number of tokens.
    commands = {"flowtrain": [*ours, "--set", f'resources.devices=["{given.device}"]', "--max-tokens"]}
    with tempfile.TemporaryDirectory() as folder:
        for form in ("fp32", "f16", "bf16") if shutil.which("llama-completion") else ():
            export = Path(folder) / form
            seconds_of([given.program, "export", given.model, "--to", "gguf", "--dtype", form, str(export)])
            sizes = f"-t {len(os.sched_getaffinity(0))} -c {given.tokens + 384}"
            flags = f"{sizes} --temp 0 --ignore-eos --no-warmup -no-cnv -n".split()
            commands[f"llama.cpp {form}"] = ["llama-completion", "-m", str(export / "model.gguf"), "-p", PROMPT, *flags]
        turns: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
        for _ in range(given.rounds):
            for name, command in commands.items():
                start = seconds_of([*command, "1"])
                turns[name].append((start, given.tokens / (seconds_of([*command, str(given.tokens + 1)]) - start)))
    for name, pairs in turns.items():
        start, speed = (median(values) for values in zip(*pairs, strict=True))
        print(json.dumps({"program": name, "start_s": round(start, 3), "tokens_per_s": round(speed, 1)}))


if __name__ == "__main__":
    main()
