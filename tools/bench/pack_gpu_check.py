#!/usr/bin/env python3
"""Packs the program, its tests and the benchmarks into a bundle that checks them on another machine's GPU.

That machine needs x86-64 Linux with glibc as new as this one's, CUDA 13 and PyTorch, and no network.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAMS = ("flowtrain", "gpu_tests", "cuda_tests")
LARGEST = 50 << 20
# The other machine's own: the C and C++ runtimes, which its driver also loads.
NOT_PACKED = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
LAUNCHER = """#!/bin/sh
# Runs a program of bin/ with the bundle's libraries.
here=$(dirname "$(readlink -f "$0")")
LD_LIBRARY_PATH=$here/lib${NVIDIA_LIBRARIES:+:$NVIDIA_LIBRARIES}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \\
  exec "$here/bin/$(basename "$0")" "$@"
"""
RUNNER = """#!/bin/sh
exec python3 "$(dirname "$0")/bench/gpu_check.py" "$@"
"""


def write_script(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


def pack_programs(build: Path, bundle: Path) -> None:
    if not (build / "lib" / "flowtrain" / "libflowtrain_cuda.so").exists():
        sys.exit(f"error: {build} has no CUDA back end.\n  Put CUDA 13's nvcc on PATH, and run tools/build.")
    shutil.copytree(build / "lib", bundle / "lib")
    (bundle / "bin").mkdir()
    for name in PROGRAMS:
        shutil.copy(build / "bin" / name, bundle / "bin")
        write_script(bundle / name, LAUNCHER)
    subprocess.run(["strip", *bundle.glob("bin/*"), *bundle.glob("lib/flowtrain/*")], check=True)
    for program in [*bundle.glob("bin/*"), bundle / "lib" / "flowtrain" / "flowtrain-probe"]:
        for name, path in re.findall(r"(\S+) => (/\S+)", subprocess.check_output(["ldd", program], text=True)):
            if not NOT_PACKED.match(name):
                shutil.copy(path, bundle / "lib" / name)


def pack_job(job: Path, folder: Path) -> Path:
    """Copies a job and the files that it names, keeping their places relative to it. Gives the copy."""
    tables = tomllib.loads(job.read_text())
    named = [tables.get("vocab", {}).get("file", [])]
    for role in ("data", "valid", "test"):
        named += [data.get(key, []) for data in tables.get(role, {}).values() for key in ("files", "source", "target")]
    names = [name for value in named for name in ([value] if isinstance(value, str) else value)]
    files = [Path(os.path.abspath(path)) for path in (job, *(job.parent / name for name in names))]
    for name, file in zip(names, files[1:], strict=True):
        if Path(name).is_absolute() or not file.is_file():
            sys.exit(f"error: {job}: cannot pack {name}.\n  Name each file by a relative path, with no folder or glob.")
    root = os.path.commonpath([file.parent for file in files])
    for file in files:
        (folder / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.relative_to(root))
    return folder / files[0].relative_to(root)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/gpu-check", description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--output", type=Path, help="the bundle (gpu-check.tar.xz in the build folder)")
    parser.add_argument(
        "--job",
        nargs=2,
        action="append",
        default=[],
        metavar=("FILE", "LOSS"),
        help="also pack this job and its data, and require a validation loss of at most LOSS; may be repeated",
    )
    arguments = parser.parse_args()
    output = arguments.output or arguments.build / "gpu-check.tar.xz"
    with tempfile.TemporaryDirectory() as temporary:
        bundle = Path(temporary) / "gpu-check"
        unwanted = shutil.ignore_patterns("__pycache__", ".*", "*.cpp", "*.txt", "data", "runs")
        shutil.copytree(HERE, bundle / "bench", ignore=unwanted)
        shutil.copy(HERE.parents[1] / "configs" / "pretraining.toml", bundle)
        pack_programs(arguments.build, bundle)
        limits = {
            str(pack_job(Path(job), bundle / "jobs" / str(i)).relative_to(bundle)): float(loss)
            for i, (job, loss) in enumerate(arguments.job)
        }
        (bundle / "jobs.json").write_text(json.dumps(limits))
        write_script(bundle / "run", RUNNER)
        subprocess.run(
            ["tar", "-C", temporary, "-I", "xz -T0 --x86 --lzma2=preset=2,dict=64MiB", "-cf", output, bundle.name],
            check=True,
        )
    size = output.stat().st_size
    if size > LARGEST:
        sys.exit(f"error: {output} has {size >> 20} MiB, and should stay under {LARGEST >> 20}.\n  Pack smaller jobs.")
    print(f"{output} ({size >> 20} MiB). On the GPU's machine:\n  tar -xf {output.name} && gpu-check/run")


if __name__ == "__main__":
    main()
