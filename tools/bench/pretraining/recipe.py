#!/usr/bin/env python3
"""Compares Muon's defaults, on 70% of the tokens, with the best of four AdamW rates.

CORPORA has ptb/ and shakespeare/, each with train.txt.gz and valid.txt.gz, and multi30k/. It exits with 1 unless Muon
reaches AdamW's validation loss in at most 80% of its time on both texts. Translation is only reported.
"""

import argparse
import sys
from pathlib import Path

from trials import Bench

TEXT = """
batch = { tokens = 8192, length = 128 }
model = { preset = "llama", layers = 4, dim = 128 }
"""
PAIRS = """
data.pairs = { source = "CORPORA/multi30k/train.en.gz", target = "CORPORA/multi30k/train.de.gz" }
valid.held = { source = "CORPORA/multi30k/valid.en.gz", target = "CORPORA/multi30k/valid.de.gz" }
vocab.size = 4000
batch.tokens = 2048
model = { kind = "transformer", layers = 4, decoder_layers = 2, dim = 128, heads = 4, ffn = 512 }
train.label_smoothing = 0.1
"""
# For each corpus: the job, AdamW's steps, and its rates.
TRIALS = {
    "ptb": (
        'data.text.files = "CORPORA/ptb/train.txt.gz"\nvalid.held.files = "CORPORA/ptb/valid.txt.gz"\n'
        'vocab = { kind = "bpe", size = 2048 }' + TEXT,
        240,
        (2e-3, 4e-3, 8e-3, 1.6e-2),
    ),
    "shakespeare": (
        'data.text = { files = "CORPORA/shakespeare/train.txt.gz", shuffle = "none", keep_empty = true }\n'
        'valid.held = { files = "CORPORA/shakespeare/valid.txt.gz", keep_empty = true }\nvocab.kind = "char"' + TEXT,
        240,
        (2e-3, 4e-3, 8e-3, 1.6e-2),
    ),
    "multi30k": (PAIRS, 800, (1.5e-3, 3e-3, 6e-3, 1.2e-2)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--seed", type=int, default=2, help="the defaults were tuned with 1")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--only", choices=TRIALS, action="append")
    bench = Bench(parser)
    given = bench.arguments

    def trial(name: str, steps: int, *settings: str) -> tuple[float, float]:
        job = TRIALS[name][0].replace("CORPORA", str(given.corpora.resolve()))
        common = (f"seed={given.seed}", f"train.precision={given.precision}", f"train.until={steps} steps")
        report = bench.train(name, job, *common, "optimizer.schedule=wsd", "validate.samples=0", *settings)
        loss, seconds = report["valid"]["held"]["loss"], report["tokens"] / report["tokens_per_s"]
        print(f"{name}, {settings[0]}, {steps} steps: loss {loss:.4f} in {seconds:.1f} s", flush=True)
        return loss, seconds

    for name in given.only or TRIALS:
        _, steps, rates = TRIALS[name]
        adamw = ("kind=adamw", f"warmup={steps // 10} steps", "betas=[0.9, 0.95]", "clip=1", "weight_decay=0.1")
        results = [trial(name, steps, *(f"optimizer.{key}" for key in (f"rate={rate}", *adamw))) for rate in rates]
        best = min(loss for loss, _ in results)
        loss, seconds = trial(name, steps * 7 // 10, "optimizer.kind=muon")
        # AdamW's four runs do the same work, so the faster of the middle two stands for them.
        share = seconds / sorted(time for _, time in results)[1]
        summary = f"{name}: Muon has {loss:.4f} where AdamW has {best:.4f}, in {share:.0%} of the time"
        if name == "multi30k":
            print(summary)
        else:
            bench.judge(summary, loss <= best and share <= 0.8)
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
