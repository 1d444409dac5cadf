#!/usr/bin/env python3
"""Times the fine-tuning of a random model of a public shape, by turns with `transformers` and peft if they are there.

It prints the median tokens a second of each as JSON, with the memory that `flowtrain check` plans for a 24 GB GPU. On
a CPU, it adds each side's peak of memory, flowtrain's save included, and flowtrain's share of the multiply-add rate.
"""

import argparse
import importlib.util
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from runs import DEFAULT_PROGRAM, as_flags, fma_peak
from shapes import SHAPES, config_of, tensors_of, write_model


def peer_rate(arguments: argparse.Namespace, folder: Path) -> float:
    """As TRL trains on a GPU: bf16 autocast with fused AdamW, and under LoRA a frozen model in bf16."""
    import peft
    import torch
    import transformers

    device = torch.device(arguments.device)
    on_gpu = device.type == "cuda"
    dtype = torch.bfloat16 if arguments.rank and on_gpu else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device).train()
    if arguments.rank:
        lora = peft.LoraConfig(r=arguments.rank, lora_alpha=2 * arguments.rank, target_modules="all-linear")
        model = peft.get_peft_model(model, lora)
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 1e-5, fused=True)
    ids = torch.randint(
        config_of(arguments.shape)["vocab_size"], (arguments.sequences, arguments.length), device=device
    )

    def step() -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=on_gpu):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    step()
    start, steps = time.monotonic(), 0
    while time.monotonic() - start < arguments.seconds:
        step()
        steps += 1
    return float(steps * ids.numel() / (time.monotonic() - start))


def output_and_peak(command: list[Any]) -> tuple[str, int]:
    """Runs a command, and returns what it printed and its resident peak in MiB."""
    with tempfile.TemporaryFile("w+") as output, subprocess.Popen(command, stdout=output) as process:
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise RuntimeError(f"this failed: {command}")
        output.seek(0)
        return output.read(), usage.ru_maxrss >> 10


def flops_per_token(arguments: argparse.Namespace) -> float:
    """Those of a whole fine-tune's matrix products, without masked scores."""
    config = config_of(arguments.shape)
    weights = sum(math.prod(shape) for shape in tensors_of(config).values() if len(shape) == 2)
    weights -= 0 if config["tie_word_embeddings"] else config["vocab_size"] * config["hidden_size"]
    width = config["num_hidden_layers"] * config["num_attention_heads"] * config["head_dim"]
    return float(6 * weights + 6 * width * (arguments.length + 1))


def measure(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    write_model(arguments.shape, folder / "model")
    letters = random.Random(1).choices("abcdefghijklmnop \n", k=1 << 21)
    (folder / "train.txt").write_text("".join(letters))
    (folder / "job.toml").write_text('data.text.files = "train.txt"\nmodel.from = "model"\ntrain.until = "1 h"\n')
    settings = {"batch.length": arguments.length, "batch.sequences": arguments.sequences}
    settings |= {"optimizer.kind": "adamw", "optimizer.rate": 1e-5, "resources.devices": [arguments.device]}
    if arguments.rank:
        settings["model.lora.rank"] = arguments.rank

    def flowtrain(command: str, *flags: str) -> Any:
        words = [arguments.program, command, folder / "job.toml", "--json", *flags, *as_flags(settings)]
        return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)

    has_peer = not arguments.alone and all(map(importlib.util.find_spec, ("transformers", "peft")))
    on_cpu = arguments.device == "cpu"
    ours, theirs, their_peaks, limits = [], [], [], []
    for _ in range(arguments.rounds):
        ours.append(flowtrain("profile", "--for", f"{arguments.seconds} s")["tokens_per_s"])
        if on_cpu:
            limits.append(fma_peak(arguments.program))
        if has_peer:
            rate, peak = output_and_peak([sys.executable, *sys.argv, "--peer", folder / "model"])
            theirs.append(float(rate))
            their_peaks.append(peak)
    plan = flowtrain("check", "--device-memory", "24 GB")["memory"]
    result = {"flowtrain": round(median(ours)), "planned bytes": plan["model"], "fits 24 GB": plan["plan"]["fits"]}
    if theirs:
        result |= {"PyTorch": round(median(theirs)), "ratio": round(median(ours) / median(theirs), 2)}
    if on_cpu:
        saving = as_flags({**settings, "train.until": "2 steps", "output": str(folder / "run")})
        result["peak MiB"] = peak = output_and_peak([arguments.program, "run", folder / "job.toml", *saving])[1]
        if theirs:
            result |= {"PyTorch's peak MiB": median(their_peaks), "memory ratio": round(peak / median(their_peaks), 2)}
        if not arguments.rank:
            result["share"] = round(median(ours) * flops_per_token(arguments) / median(limits), 3)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--rank", type=int, default=0, help="of LoRA; 0 trains every weight")
    parser.add_argument("--length", type=int, default=2048)
    parser.add_argument("--sequences", type=int, default=4, help="in a step")
    parser.add_argument("--seconds", type=int, default=8, help="of each turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave out PyTorch")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)  # PyTorch gets a process of its own.
    arguments = parser.parse_args()
    if arguments.peer:
        print(peer_rate(arguments, arguments.peer))
        return
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(arguments, Path(folder))))


if __name__ == "__main__":
    main()
