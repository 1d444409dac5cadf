#!/usr/bin/env python3
"""Compares the BPE that flowtrain learns from TRAIN with that of `tokenizers`, and each preset's GGUF with llama.cpp.

Both texts are plain, with a record on each line. llama.cpp's programs must be on PATH. flowtrain's time is that of a
whole run of one tiny step, and that of `tokenizers` is its training and saving alone.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import tokenizers
from trials import Bench

PROMPTS = ("the", "a man", "in the first", "Two", "it was not", "of 19", "Ein Hund", "and then,")


def learn_theirs(train: Path, size: int, output: Path) -> None:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, special_tokens=["<|endoftext|>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train([str(train)], trainer)
    tokenizer.save(str(output))


def check_llama_cpp(bench: Bench, data: str, preset: str, valid: Path) -> None:
    vocabulary = f'vocab = {{ kind = "bpe", size = 2000, split_digits = {json.dumps(preset == "qwen3")} }}\n'
    shape = f'model = {{ preset = "{preset}", layers = 2 }}\nbatch = {{ tokens = 2048, length = 64 }}\n'
    bench.train(preset, data + vocabulary + shape + 'optimizer.kind = "muon"\ntrain.until = "100 steps"')
    gguf = bench.export(preset, "gguf") / "model.gguf"
    text = valid.read_text().rstrip("\n")
    (bench.folder / "whole.txt").write_text(text)
    flags = ("--ids", "--no-bos", "--no-escape", "--no-parse-special", "--log-disable")
    theirs = json.loads(bench.call("llama-tokenize", "-m", gguf, "-f", "whole.txt", *flags))
    ours = bench.call(bench.arguments.program.with_name("flowtrain-inspect"), preset, "ids", text=text).split()
    bench.judge(f"{preset}: llama.cpp gives our {len(ours):,} ids", theirs == list(map(int, ours)))
    greedy = ("-n", "20", "--temp", "0", "-no-cnv", "--no-display-prompt", "-ctk", "f32", "-ctv", "f32")
    same = sum(
        bench.call("llama-completion", "-m", gguf, "-p", prompt, "-fa", "off", *greedy).split(" [end of")[0].strip()
        == bench.flowtrain("generate", preset, "--prompt", prompt, "--max-tokens", "20").strip()
        for prompt in PROMPTS
    )
    bench.judge(f"{preset}: llama.cpp gives our greedy text for {same} of {len(PROMPTS)}", same == len(PROMPTS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("valid", type=Path)
    parser.add_argument("--size", type=int, default=16384)
    bench = Bench(parser)
    train, valid, size = bench.arguments.train.resolve(), bench.arguments.valid.resolve(), bench.arguments.size
    data = f'data.text = {{ files = "{train}", shuffle = "none" }}\n'
    tiny = 'model = { preset = "llama", layers = 1, dim = 8 }\nbatch = { tokens = 16, length = 16, pool = 16 }\n'
    ours, theirs = [], []
    for _ in range(5):
        start = time.perf_counter()
        bench.train("ours", data + tiny + f'vocab = {{ kind = "bpe", size = {size} }}\ntrain.until = "1 step"')
        middle = time.perf_counter()
        learn_theirs(train, size, bench.folder / "theirs.json")
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
    seconds = [statistics.median(times) for times in (ours, theirs)]
    bench.judge(f"learning takes {seconds[0]:.2f} s, and {seconds[1]:.2f} s in tokenizers", seconds[0] < seconds[1])

    lines = [line for line in valid.read_text().split("\n") if line]
    by_ours, by_theirs = (
        [each.ids for each in tokenizers.Tokenizer.from_file(str(bench.folder / name)).encode_batch(lines)]
        for name in ("ours/learned-vocab/tokenizer.json", "theirs.json")
    )
    counts = [sum(map(len, ids)) for ids in (by_ours, by_theirs)]
    bench.judge(f"VALID takes {counts[0]:,} of our tokens, and {counts[1]:,} of theirs", counts[0] < 1.01 * counts[1])
    own = bench.call(bench.arguments.program.with_name("flowtrain-inspect"), "ours", "ids", text="\0".join(lines))
    same = sum(list(map(int, line.split())) == ids for line, ids in zip(own.splitlines(), by_ours, strict=True))
    bench.judge(f"tokenizers gives our ids for {same:,} of {len(lines):,} lines", same == len(lines))
    for preset in ("gpt2", "llama", "qwen3"):
        check_llama_cpp(bench, data, preset, valid)
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
