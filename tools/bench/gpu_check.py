#!/usr/bin/env python3
"""Checks the bundle that this file lies in, and writes one report. A part that fails does not stop the others.

Without a GPU, the parts that can run on the CPU do.
"""

import argparse
import ctypes
import fcntl
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from runs import Run

BENCH = Path(__file__).resolve().parent
BUNDLE = BENCH.parent
PROGRAM = BUNDLE / "flowtrain"
SECONDS = 460
DEADLINE = time.monotonic() + SECONDS
# For each job: the steps of a turn, and the least ratio to torch.compile.
BENCHMARKS = {"gpt2-124m": (40, 1.0), "transformer-base": (100, 1.3)}
# For each shape: the flags of fine_tuning_speed.py, and the best tokens a second that another trainer has on an H100.
FINE_TUNING = {
    "SmolLM2-135M": (["--length", "1024", "--sequences", "32", "--seconds", "4"], 0),
    "Qwen2.5-1.5B": (["--sequences", "8"], 59000),
    "Qwen3-1.7B": (["--rank", "16"], 32800),
    "Llama-3.1-8B": (["--rank", "16", "--sequences", "1", "--alone"], 0),
}
DECODER = """
data.pairs = { source = "lines.txt", target = "lines.txt" }
vocab.size = 290
batch.tokens = 512
model.preset = "transformer-base"
"""
RECURRENT = {
    "GRU": '{kind="gru", dim=64}',
    "small ELMo": '{kind="elmo", dim=128, projection_dim=32, filters=[[1, 16], [3, 48]], negatives=256}',
}


class Skipped(Exception):
    """A part cannot run on this machine."""


def both_ends(output: str) -> str:
    return output if len(output) < 4000 else f"{output[:2500]}\n...\n{output[-1500:]}"


def call(*command: str | Path) -> str:
    """Gives the output, or raises with some of it. The command's own children end with it."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", start_new_session=True
    ) as process:
        try:
            output = process.communicate(timeout=max(1, DEADLINE - time.monotonic()))[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise RuntimeError(f"out of time\n{both_ends(process.communicate()[0])}") from None
    if process.returncode != 0:
        raise RuntimeError(f"exit status {process.returncode}\n{both_ends(output)}")
    return output


def lines_with(output: str, *marks: str) -> str:
    return "\n".join(line for line in output.splitlines() if any(mark in line for mark in marks))


class TimedRun(Run):
    def train(self, *flags: str) -> None:
        call(*self.command, *flags)


class Parts:
    """Each method gives what the report should say, or raises."""

    def __init__(self, folder: Path, has_gpu: bool) -> None:
        self.folder = folder
        self.has_gpu = has_gpu
        self.device = "cuda:0" if has_gpu else "cpu"
        self.lock = folder / "lock"

    def need_gpu(self) -> None:
        if not self.has_gpu:
            raise Skipped("there is no GPU")

    def run(self, job: Path, name: str) -> Run:
        return TimedRun(PROGRAM, job, self.folder / name, {"resources.devices": [self.device]})

    def op_table(self) -> str:
        self.need_gpu()
        return lines_with(
            call(BUNDLE / "cuda_tests", "--gtest_filter=-Nccl.*"), "largest", "cuDNN", "PASSED", "SKIPPED"
        )

    def nccl(self) -> str:
        self.need_gpu()
        return lines_with(call(BUNDLE / "cuda_tests", "--gtest_filter=Nccl.*"), "PASSED")

    def sanitizer(self, tool: str) -> str:
        self.need_gpu()
        program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path="/usr/local/cuda/bin")
        if program is None:
            raise Skipped("compute-sanitizer is not installed")
        # Every launch is checked for bad accesses, and our own kernels for races too.
        cases = "*OpTable*" if tool == "memcheck" else "*WithoutProducts*plain"
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        output = call(program, *options, BUNDLE / "cuda_tests", f"--gtest_filter={cases}")
        return lines_with(output, "SUMMARY", "PASSED")

    def parity(self) -> str:
        return call(sys.executable, BENCH / "parity.py", "--program", PROGRAM, "--device", self.device)

    def sample(self) -> str:
        call(PROGRAM, "init", self.folder / "sample")
        return self.job(self.folder / "sample" / "job.toml", 0.2)

    def job(self, job: Path, most: float) -> str:
        run = self.run(job, f"job-{job.parent.name}-{job.stem}")
        run.train()
        loss = max(scores["loss"] for scores in run.report()["valid"].values())
        summary = f"validation loss {loss:.4f}, of at most {most}\n{lines_with(run.log(), 'model:', 'warning')}"
        if not loss <= most or "is turned off" in run.log():
            raise RuntimeError(summary)
        return summary

    def resume(self, job: Path, steps: int, *flags: str) -> str:
        """Kills a run after its first checkpoint. It must go on from its newest, to the unbroken run's bytes."""
        flags = (*flags, "--set", f"train.until={steps} steps")
        unbroken, broken = (self.run(job, f"{name}-{job.stem}") for name in ("unbroken", "broken"))
        unbroken.train(*flags)
        command = [*broken.command, *flags, "--set", f"checkpoint.every={steps // 5} steps"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while not broken.last("state.json").exists() and process.poll() is None and time.monotonic() < DEADLINE:
                time.sleep(0.002)
            process.kill()
        saved = [int(path.name[5:]) for path in broken.folder.glob("checkpoints/step-*") if path.name[5:].isdigit()]
        if not saved or max(saved) == steps:
            raise RuntimeError("the run was not killed between two checkpoints")
        broken.train(*flags)
        if f"resuming from step {max(saved)}\n" not in broken.log():
            raise RuntimeError(f"the run did not resume from step {max(saved)}")
        if broken.last("model.safetensors").read_bytes() != unbroken.last("model.safetensors").read_bytes():
            raise RuntimeError("the resumed run's weights differ")
        device = lines_with(unbroken.log(), "model:", "warning")
        return f"killed, resumed from step {max(saved)} of {steps}, same bytes\n{device}"

    def resume_small(self, name: str) -> str:
        size = {"model.layers": 2, "model.dim": 128, "model.heads": 2, "model.ffn": 256, "model.dropout": 0.1}
        size["batch.tokens"] = 8192 if self.has_gpu else 1024
        flags = [word for key, value in size.items() for word in ("--set", f"{key}={value}")]
        return self.resume(self.folder / "bench" / f"{name}.toml", 600 if self.has_gpu else 10, *flags)

    def resume_recurrent(self, name: str) -> str:
        flags = ["--set", f"model={RECURRENT[name]}", "--set", "batch.sequences=16"]
        job = self.folder / "bench" / f"{name}.toml"
        shutil.copy(job.with_name("elmo.toml"), job)
        return self.resume(job, 600 if self.has_gpu else 10, *flags)

    def time_elmo(self) -> str:
        self.need_gpu()
        with self.lock.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run = self.run(self.folder / "bench" / "elmo.toml", "elmo")
            run.train_to(150)
        rate = run.report()["tokens_per_s"]
        return f"{rate:,.0f} tokens/s, or {1e8 / rate / 60:.1f} min for 100 million\n{lines_with(run.log(), 'model:')}"

    def pretraining_flags(self) -> list[str]:
        """Has configs/pretraining.toml read the words of the GPT-2 benchmark, whose vocabulary is as large."""
        words = self.folder / "bench" / "gpt2"
        settings = (f'data={{words={{files="{words}.txt.gz"}}}}', f'vocab={{kind="word", file="{words}.words"}}')
        return ["--unset", "valid", "--unset", "validate", *(word for each in settings for word in ("--set", each))]

    def resume_muon(self) -> str:
        size = ("model.layers=2", "model.heads=2", "batch.tokens=1024", "batch.length=256")
        flags = [word for setting in size for word in ("--set", setting)]
        return self.resume(BUNDLE / "pretraining.toml", 600 if self.has_gpu else 10, *self.pretraining_flags(), *flags)

    def time_pretraining(self) -> str:
        self.need_gpu()
        with self.lock.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run = self.run(BUNDLE / "pretraining.toml", "pretraining")
            run.train_to(8, *self.pretraining_flags(), "--set", "train.log_every=4 steps")
        # The first steps also plan their products.
        rate = [line["tokens_per_s"] for line in run.metrics() if line["event"] == "train"][-1]
        seconds = run.job()["batch"]["tokens"] / rate
        summary = f"{seconds:.3f} s a step, at {rate:,.0f} tokens/s, or {3250 * seconds / 60:.0f} min for 3,250 steps"
        return f"{summary}\n{lines_with(run.log(), 'model:', 'time:', 'warning')}"

    def benchmark(self, name: str) -> str:
        self.need_gpu()
        steps, least = BENCHMARKS[name]
        options = ["--device", self.device, "--steps", str(steps), "--rounds", "3", "--lock", str(self.lock)]
        job = self.folder / "bench" / f"{name}.toml"
        summary = lines_with(
            call(sys.executable, BENCH / "compare.py", job, "--program", PROGRAM, *options), "PyTorch "
        )
        if json.loads(summary.splitlines()[-1])["ratio"] < least:
            raise RuntimeError(f"the ratio is below {least}\n{summary}")
        return summary

    def resume_lora(self) -> str:
        call(sys.executable, BENCH / "shapes.py", "tiny", self.folder / "tiny")
        job = self.folder / "bench" / "lora.toml"
        shutil.copy(job.with_name("gpt2-124m.toml"), job)
        model = f'model={{from="{self.folder / "tiny"}", weights="int8", lora={{rank=4, dropout=0.1}}}}'
        settings = (model, "batch={length=256, sequences=4}", "optimizer.state=bf16", "train.recompute=true")
        flags = [word for setting in settings for word in ("--set", setting)]
        return self.resume(job, 600 if self.has_gpu else 50, "--unset", "vocab", *flags)

    def time_fine_tuning(self, shape: str) -> str:
        self.need_gpu()
        flags, best = FINE_TUNING[shape]
        with self.lock.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            options = ["--program", str(PROGRAM), "--device", self.device, "--rounds", "1", *flags]
            summary = lines_with(call(sys.executable, BENCH / "fine_tuning_speed.py", shape, *options), '"flowtrain"')
        if "--rank" in flags and not json.loads(summary)["fits 24 GB"]:
            raise RuntimeError(f"the plan does not fit in 24 GB\n{summary}")
        return summary + (f"\nthe best known on an H100 is {best:,} tokens/s" if best else "")

    def time_decoding(self) -> str:
        """The models are random, so every output runs to its limit, as it does in the peers."""
        bench = self.folder / "bench"
        words = ("hello", "world", "green", "river", "stone", "under", "seven", "light")
        lines = (
            " ".join(words[(number * 7 + place**2) % 8] for place in range(5 + number % 20)) for number in range(2000)
        )
        (bench / "lines.txt").write_text("".join(f"{line}\n" for line in lines))
        (bench / "decoder.toml").write_text(
            DECODER + ("" if self.has_gpu else "model.layers = 1\nmodel.decoder_layers = 1\nmodel.dim = 64\n")
        )
        run = self.run(bench / "decoder.toml", "decoder")
        run.train_to(1)
        shape = "SmolLM2-135M" if self.has_gpu else "tiny"
        call(sys.executable, BENCH / "shapes.py", shape, self.folder / "generator")
        common = ["--program", str(PROGRAM), "--device", self.device, "--rounds", "1"]
        with self.lock.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            generator = [str(self.folder / "generator"), "--tokens", "2000"]  # Enough to outweigh the start's noise.
            report = [call(sys.executable, BENCH / "generating.py", *generator, *common)]
            for beam in ("1", "4"):
                start = time.monotonic()
                flags = ["--beam", beam, "--max-tokens", "32", "--set", f'resources.devices=["{self.device}"]']
                call(PROGRAM, "translate", run.folder, "--input", bench / "lines.txt", *flags)
                report.append(
                    f"Transformer-base, beam {beam}: {2000 / (time.monotonic() - start):,.0f} lines/s, with its start"
                )
            if self.has_gpu and importlib.util.find_spec("ctranslate2"):
                flags = ["--precisions", "bf16", *common]
                report.append(call(sys.executable, BENCH / "translating.py", run.folder, bench / "lines.txt", *flags))
        return "\n".join(report)

    def untimed(self, part: Callable[[], str]) -> str:
        """Keeps the benchmarks from starting their clocks."""
        with self.lock.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            return part()

    def all(self) -> dict[str, Callable[[], str]]:
        parts: dict[str, Callable[[], str]] = {
            "doctor": lambda: call(PROGRAM, "doctor"),
            "op table on the CPU": lambda: lines_with(call(BUNDLE / "gpu_tests"), "PASSED"),
            "op table on the GPU": self.op_table,
            **{f"sanitizer {tool}": partial(self.sanitizer, tool) for tool in ("memcheck", "racecheck", "synccheck")},
            "NCCL on all the GPUs": self.nccl,
            "parity with PyTorch": self.parity,
            **{f"resume of a small {name}": partial(self.resume_small, name) for name in BENCHMARKS},
            **{f"resume of a {name}": partial(self.resume_recurrent, name) for name in RECURRENT},
            "resume of LoRA": self.resume_lora,
            "resume of Muon": self.resume_muon,
            "job sample": self.sample,
        }
        for job, most in json.loads((BUNDLE / "jobs.json").read_text()).items():
            parts[f"job {Path(job).stem}"] = partial(self.job, BUNDLE / job, most)
        benchmarks = {f"benchmark {name}": partial(self.benchmark, name) for name in BENCHMARKS}
        benchmarks["benchmark elmo"] = partial(self.time_elmo)
        benchmarks["benchmark pretraining"] = partial(self.time_pretraining)
        benchmarks["benchmark decoding"] = partial(self.time_decoding)
        benchmarks |= {f"fine-tuning {shape}": partial(self.time_fine_tuning, shape) for shape in FINE_TUNING}
        return {**{name: partial(self.untimed, part) for name, part in parts.items()}, **benchmarks}


def attempt(name: str, part: Callable[[], str]) -> tuple[str, str]:
    """The outcome, and the report's section."""
    start = time.monotonic()
    try:
        outcome, text = "passed", part()
    except Skipped as reason:
        outcome, text = "skipped", str(reason)
    except Exception as error:  # Whatever it is, the other parts go on.
        outcome, text = "FAILED", f"{type(error).__name__}: {error}"
    heading = f"{outcome}: {name} ({time.monotonic() - start:.0f} s)"
    print(heading, file=sys.stderr, flush=True)
    return outcome, "\n    ".join([heading, *text.strip().splitlines()])


def use_pytorchs_nvidia_libraries() -> None:
    """So both sides of a benchmark have the same cuBLAS and cuDNN."""
    package = importlib.util.find_spec("nvidia")
    roots = package.submodule_search_locations if package else None
    os.environ["NVIDIA_LIBRARIES"] = ":".join(str(lib) for root in roots or () for lib in Path(root).glob("*/lib"))


def has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-check/run", description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-check.txt"))
    parser.add_argument("--skip", action="append", default=[], metavar="TEXT", help="the parts with this in their name")
    arguments = parser.parse_args()
    use_pytorchs_nvidia_libraries()
    has_gpu = has_driver()
    with tempfile.TemporaryDirectory() as temporary:
        call(sys.executable, BENCH / "text" / "corpora.py", Path(temporary) / "bench")
        parts = Parts(Path(temporary), has_gpu).all()
        names = [name for name in parts if not any(text in name for text in arguments.skip)]
        # The benchmarks' long compilations run beside the rest.
        with ThreadPoolExecutor(len(names) if has_gpu else 1) as pool:
            results = list(pool.map(attempt, names, (parts[name] for name in names)))
    outcomes = [outcome for outcome, _ in results]
    counts = ", ".join(f"{outcomes.count(kind)} {kind.lower()}" for kind in ("passed", "FAILED", "skipped"))
    total = f"{counts} in {SECONDS + time.monotonic() - DEADLINE:.0f} s, {'on a' if has_gpu else 'with NO'} GPU"
    report = "\n".join([*(section for _, section in results), total])
    arguments.report.write_text(report + "\n")
    print(report)
    return int("FAILED" in outcomes)


if __name__ == "__main__":
    sys.exit(main())
