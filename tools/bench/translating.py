#!/usr/bin/env python3
"""Translates with flowtrain and with CTranslate2 from its export, and prints their agreement and speeds as a table.

They take turns, in each precision, with the same threads and length limit. flowtrain's time is that of its whole
process. CTranslate2's is that of loading, tokenizing, translating and joining the pieces, in the fastest of several
set-ups, without Python's start. It exits with 1 if under 99% of the greedy lines in fp32 are the same.

With no RUN, it trains a tiny model of each shape to reverse words, and checks only the agreement.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import ctranslate2
import sentencepiece

from runs import DEFAULT_PROGRAM, Run, read_text

LONGEST = 64  # Tokens in an output. Each has another limit by default, at which a model that repeats itself stops.
COMPUTE_TYPES = {"fp32": "float32", "bf16": "bfloat16", "int8": "int8"}
LLAMA = {"positions": "rotary", "activation": "swiglu", "norm_kind": "rms", "bias": False, "norm_epsilon": 1e-2}
SHAPES: dict[str, dict[str, Any]] = {
    "the defaults": {},
    "post-norm, gelu, learned positions": {"norm": "post", "activation": "gelu", "positions": "learned"},
    "untied, kv_heads = 1": {"tie_embeddings": False, "kv_heads": 1},
    "rotary, RMSNorm, SwiGLU, kv_heads = 2": LLAMA | {"kv_heads": 2},
    "scaled rotary": {"positions": "rotary", "rotary_scaling.factor": 8, "rotary_scaling.original_length": 32},
}
JOB = """
data.pairs.files = "train.tsv"
vocab = { size = 40, target = { kind = "word" } }
batch = { tokens = 512, length = 64 }
model = { kind = "transformer", layers = 2, dim = 32, heads = 4, dropout = 0 }
optimizer = { rate = 5e-3, warmup = "30 steps" }
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, nargs="?", help="a translation model with SentencePiece vocabularies")
    parser.add_argument("source", type=Path, nargs="?", help="the text to translate, plain or gzip")
    parser.add_argument("--lines", type=int, default=5000, help="how many of the source's to take")
    parser.add_argument("--precisions", nargs="+", choices=COMPUTE_TYPES, default=["fp32", "int8"])
    parser.add_argument("--device", default="cpu", help="cpu or cuda:0")
    parser.add_argument("--beams", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    return parser.parse_args()


def translate(
    program: Path, run: Path, lines: list[str], beam: int, precision: str = "fp32", device: str = "cpu"
) -> list[str]:
    command = [str(program), "translate", str(run), "--beam", str(beam), "--max-tokens", str(LONGEST)]
    command += ["--precision", precision, "--set", f'resources.devices=["{device}"]']
    result = subprocess.run(command, input="\n".join(lines) + "\n", capture_output=True, text=True, check=True)
    return result.stdout.split("\n")[:-1]


def translate_export(export: Path, lines: list[str], beam: int, batch: int = 64, **options: Any) -> list[str]:
    translator = ctranslate2.Translator(str(export), **{"compute_type": "float32", **options})
    pieces = sentencepiece.SentencePieceProcessor(str(export / "source.spm")).encode(lines, out_type=str)
    results = translator.translate_batch(pieces, beam_size=beam, max_batch_size=batch, max_decoding_length=LONGEST)
    outputs = [result.hypotheses[0] for result in results]
    if not (export / "target.spm").exists():
        return [" ".join(words) for words in outputs]
    return list(sentencepiece.SentencePieceProcessor(str(export / "target.spm")).decode(outputs))


def export_to(program: Path, run: Path, folder: Path) -> Path:
    subprocess.run([program, "export", run, "--to", "ctranslate2", folder], check=True, stdout=subprocess.DEVNULL)
    return folder


def count_same(ours: list[str], theirs: list[str]) -> int:
    return sum(left == right for left, right in zip(ours, theirs, strict=True))


def timed(action: Callable[..., list[str]], *arguments: Any, **options: Any) -> tuple[float, list[str]]:
    start = time.perf_counter()
    lines = action(*arguments, **options)
    return time.perf_counter() - start, lines


def compare(arguments: argparse.Namespace, folder: Path) -> bool:
    lines = read_text(arguments.source).split("\n")[:-1][: arguments.lines]
    export = export_to(arguments.program, arguments.run, folder / "export")
    cores = len(os.sched_getaffinity(0))
    on_cpu = arguments.device == "cpu"
    set_ups: list[dict[str, Any]] = [{"batch": 512, "device": "cuda"}]
    if on_cpu:
        set_ups = [
            {"batch": batch, "inter_threads": workers, "intra_threads": cores // workers}
            for workers in sorted({1, cores})
            for batch in (32, 128)
        ]
    print("| Precision | Beam | Same lines | flowtrain, lines/s | CTranslate2, lines/s | Ratio | Its set-up |")
    print("|---|---|---|---|---|---|---|")
    agrees = True
    for precision in arguments.precisions:
        kind = COMPUTE_TYPES[precision]
        trials = [timed(translate_export, export, lines[:1000], 1, compute_type=kind, **each)[0] for each in set_ups]
        best = set_ups[trials.index(min(trials))]
        for beam in arguments.beams:
            turns = []
            for _ in range(arguments.rounds):
                our_time, ours = timed(
                    translate, arguments.program, arguments.run, lines, beam, precision, arguments.device
                )
                their_time, theirs = timed(translate_export, export, lines, beam, compute_type=kind, **best)
                turns.append((our_time, their_time))
            same = count_same(ours, theirs)
            agrees &= beam > 1 or precision != "fp32" or same >= 0.99 * len(lines)
            our_speed, their_speed = (len(lines) / median(seconds) for seconds in zip(*turns, strict=True))
            speeds = f"{our_speed:.0f} | {their_speed:.0f} | {our_speed / their_speed:.2f}"
            print(f"| {precision} | {beam} | {same:,} of {len(lines):,} | {speeds} | {json.dumps(best)} |", flush=True)
    return agrees


def check_shapes(program: Path, folder: Path) -> bool:
    generator = random.Random(1)
    words = ["red", "green", "blue", "amber", "violet", "grey", "pink", "teal", "ochre", "white"]
    sentences = [generator.choices(words, k=generator.randint(2, 9)) for _ in range(5300)]
    pairs = (f"{' '.join(sentence)}\t{' '.join(reversed(sentence))}\n" for sentence in sentences[300:])
    (folder / "train.tsv").write_text("".join(pairs))
    (folder / "job.toml").write_text(JOB)
    lines = [" ".join(sentence) for sentence in sentences[:300]]
    print("| Model | Same greedy lines | Distinct lines |\n|---|---|---|")
    agrees = True
    for name, shape in SHAPES.items():
        run = Run(program, folder / "job.toml", folder / name, {f"model.{key}": value for key, value in shape.items()})
        run.train_to(200)
        ours = translate(program, run.folder, lines, 1)
        same = count_same(ours, translate_export(export_to(program, run.folder, run.folder / "export"), lines, 1))
        agrees &= same >= 0.99 * len(lines)
        print(f"| {name} | {same} of {len(lines)} | {len(set(ours))} |", flush=True)
    return agrees


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        agrees = compare(arguments, Path(folder)) if arguments.run else check_shapes(arguments.program, Path(folder))
    sys.exit(0 if agrees else "flowtrain and CTranslate2 differ")


if __name__ == "__main__":
    main()
