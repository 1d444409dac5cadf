#!/usr/bin/env python3
"""Trains one Transformer on Multi30k in flowtrain and in Marian by turns, and prints their target tokens a second.

It needs pymarian. Both get the same vocabulary, shape, dropout and size of step, on all the cores. Marian's clock
covers its steps after the first few, and flowtrain's covers all of its own.
"""

import os
import re
from statistics import median

from workbench import Workbench

STEPS = 20
JOB = f"""
data.pairs = {{ source = "train.en", target = "train.de" }}
vocab.size = 8000
batch.tokens = 2048
model = {{ preset = "transformer-base", layers = 3, decoder_layers = 3, dim = 256, heads = 4, ffn = 1024 }}
train = {{ until = "{STEPS} steps", label_smoothing = 0.1 }}
resources.devices = ["cpu"]
"""
MARIAN = (
    "--type transformer --dim-emb 256 --transformer-dim-ffn 1024 --transformer-heads 4 --enc-depth 3 --dec-depth 3 "
    "--transformer-ffn-activation relu --transformer-dropout 0.1 --label-smoothing 0.1 --tied-embeddings-all "
    "--train-sets train.en train.de --mini-batch-words 2048 --maxi-batch 1000 --sync-sgd -w 1024 --disp-freq 5 "
    f"--cost-type ce-sum --disp-label-counts --after-batches {STEPS} --no-reload --no-restore-corpus --overwrite"
)


def marian_rate(bench: Workbench, vocabulary: str) -> float:
    threads = str(len(os.sched_getaffinity(0)))
    flags = ["--model", "marian.npz", "--vocabs", vocabulary, vocabulary, "--cpu-threads", threads, *MARIAN.split()]
    log = bench.call("pymarian", *flags).stderr
    lines = re.findall(r"\* ([\d,]+) @ .* Time ([\d.]+)s", log)[1:]
    return sum(int(tokens.replace(",", "")) for tokens, _ in lines) / sum(float(seconds) for _, seconds in lines)


def main() -> None:
    bench = Workbench(__doc__)
    vocabulary = str(bench.export(bench.run("speed", JOB), "marian") / "vocab.spm")
    turns = []
    for _ in range(3):
        bench.flowtrain("run", "speed.toml", "--restart")
        turns.append((bench.json("runs/speed/report.json")["tokens_per_s"], marian_rate(bench, vocabulary)))
    ours, theirs = (median(rates) for rates in zip(*turns, strict=True))
    print(f"flowtrain trains {ours:,.0f} tokens a second, and Marian {theirs:,.0f}: {ours / theirs:.2f} times as many")


if __name__ == "__main__":
    main()
