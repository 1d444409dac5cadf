#!/usr/bin/env python3
"""Trains a job in flowtrain and in PyTorch by turns, and prints their median tokens a second as JSON.

flowtrain's figure is that of its report, with its input pipeline running. PyTorch's data is batched and on the device,
and every batch has been trained on once, before its clock starts.
"""

import argparse
import fcntl
import json
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import IO, Any

import torch

import batches
from peer import Peer
from runs import DEFAULT_PROGRAM, Run, fma_peak


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path)
    parser.add_argument("--steps", type=int, default=50, help="in each turn")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--compiled", action="store_true", help="on the CPU, take the faster of eager and compiled")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--lock", type=Path, help="a file to lock: shared while warming up, and alone while timing")
    return parser.parse_args()


def measure(arguments: argparse.Namespace, folder: Path, lock: IO[str]) -> dict[str, Any]:
    run = Run(arguments.program, arguments.job, folder, {"resources.devices": [arguments.device]})
    fcntl.flock(lock, fcntl.LOCK_SH)
    run.train_to(1)
    job = run.job()
    vocabulary = batches.Vocabulary(run)
    groups = batches.group(batches.examples_of(job, vocabulary), job)[: arguments.steps]
    padded = [batches.pad(group, arguments.device) for group in groups]
    torch.set_num_threads(job["resources"]["threads"])
    kinds = ["compiled"] if arguments.device != "cpu" else ["eager", "compiled"] if arguments.compiled else ["eager"]
    peers = {kind: Peer(job, vocabulary.size, arguments.device, kind == "compiled") for kind in kinds}
    for peer in peers.values():
        peer.tokens_per_second(padded)
        peer.release_memory()

    fcntl.flock(lock, fcntl.LOCK_UN)
    fcntl.flock(lock, fcntl.LOCK_EX)
    ours, peaks = [], []
    rates: dict[str, list[float]] = {kind: [] for kind in kinds}
    for _ in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as fresh:
            run = Run(arguments.program, arguments.job, Path(fresh), {"resources.devices": [arguments.device]})
            run.train_to(arguments.steps)
            if "is turned off" in run.log():
                raise RuntimeError(f"a fast path failed its check:\n{run.log()}")
            ours.append(run.report()["tokens_per_s"])
        for kind, peer in peers.items():
            largest = max(padded, key=lambda batch: batch.size())
            peer.tokens_per_second([largest, *padded[:3]])  # It gets its memory back.
            rates[kind].append(peer.tokens_per_second(padded))
            peer.release_memory()
        if not peer.on_gpu:
            peaks.append(fma_peak(arguments.program))
        latest = ", ".join(f"{kind} {rates[kind][-1]:,.0f}" for kind in kinds)
        print(f"flowtrain {ours[-1]:,.0f}, PyTorch {latest} tokens/s", file=sys.stderr, flush=True)

    fastest = max(kinds, key=lambda kind: median(rates[kind]))
    theirs = rates[fastest]
    examples = [example for group in groups for example in group]
    flops = median(ours) * peer.flops_per_token(examples)
    result = {
        "job": arguments.job.stem,
        "peer": f"PyTorch {torch.__version__}, {fastest}, {'bf16' if peer.on_gpu else 'fp32'}",
        "flowtrain_tokens_per_s": round(median(ours)),
        "peer_tokens_per_s": round(median(theirs)),
        "ratio": round(median(ours) / median(theirs), 3),
        "peer_padding": round(
            batches.padded_size(groups) / sum(len(e.source) + len(e.target) for e in examples) - 1, 3
        ),
        "model_gflop_per_s": round(flops / 1e9, 1),
    }
    if peaks:
        result |= {"fma_peak_gflop_per_s": round(median(peaks) / 1e9, 1), "share": round(flops / median(peaks), 3)}
    return result


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder, (arguments.lock or Path(folder) / "lock").open("a") as lock:
        print(json.dumps(measure(arguments, Path(folder) / "run", lock)))


if __name__ == "__main__":
    main()
