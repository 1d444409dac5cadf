#!/usr/bin/env python3
"""Compares a step of Muon with torch.optim.Muon, and with its formulas in fp32, on gradients from transformers."""

import argparse
import random
import string
import sys

import torch
import transformers
from trials import Bench

RATE, DECAY = 0.02, 0.1
# Many distinct tokens give gradients of full rank. In others, bf16's rounding would fill the missing directions.
TEXT = "".join(random.Random(1).choices(string.ascii_letters + string.digits + string.punctuation, k=1000))
JOB = 'data.text.files = "text.txt"\nbatch = { layout = "sentences", length = 1024 }\ntrain.until = "1 step"\n'


def step_in_fp32(weight: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    """At the first step the momentum is a multiple of the gradient, which the normalization removes."""
    tall = gradient.shape[0] > gradient.shape[1]
    x = gradient.T if tall else gradient
    x = x / x.norm()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    scale = max(1, gradient.shape[0] / gradient.shape[1]) ** 0.5
    return -RATE * (DECAY * weight + scale * (x.T if tall else x))


def main() -> None:
    bench = Bench(argparse.ArgumentParser(description=__doc__))
    (bench.folder / "text.txt").write_text(TEXT + "\n")
    shape = 'model = { preset = "llama", layers = 2, dim = 64, heads = 4, kv_heads = 2 }\n'
    bench.train("origin", JOB + shape + 'vocab = { kind = "bpe", size = 280 }\n')
    bench.train(
        "step", JOB + f'model.from = "origin"\noptimizer = {{ kind = "muon", rate = {RATE}, weight_decay = {DECAY} }}'
    )
    origin = bench.export("origin", "huggingface")
    model = transformers.AutoModelForCausalLM.from_pretrained(origin)
    ours = transformers.AutoModelForCausalLM.from_pretrained(bench.export("step", "huggingface")).state_dict()
    tokenizer = transformers.AutoTokenizer.from_pretrained(origin)
    ids = torch.tensor([[*tokenizer.encode(TEXT), tokenizer.eos_token_id]])
    model(ids, labels=ids).loss.backward()
    matrices = {name: each for name, each in model.named_parameters() if ".layers." in name and each.ndim == 2}
    before = {name: each.detach().clone() for name, each in matrices.items()}
    exact = {name: step_in_fp32(before[name], each.grad) for name, each in matrices.items()}
    torch.optim.Muon(matrices.values(), lr=RATE, weight_decay=DECAY).step()

    def error(first: dict[str, torch.Tensor], second: dict[str, torch.Tensor]) -> float:
        return max(float((first[name] - second[name]).norm() / second[name].norm()) for name in matrices)

    our_steps = {name: ours[name] - before[name] for name in matrices}
    their_steps = {name: each.detach() - before[name] for name, each in matrices.items()}
    rounding = error(their_steps, exact)
    bench.judge(f"the step differs from that in fp32 by {error(our_steps, exact):.1e}", error(our_steps, exact) < 1e-4)
    bench.judge(
        f"it differs from torch's by {error(our_steps, their_steps):.1e}, and torch's from fp32 by {rounding:.1e}",
        error(our_steps, their_steps) < 1.1 * rounding,
    )
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
