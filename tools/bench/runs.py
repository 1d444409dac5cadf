"""Runs flowtrain, and reads its input and what it wrote."""

import gzip
import json
import subprocess
import tomllib
from pathlib import Path
from typing import Any

DEFAULT_PROGRAM = Path(__file__).resolve().parents[2] / "build" / "bin" / "flowtrain"


class Run:
    """An output folder."""

    def __init__(self, program: Path, job: Path, folder: Path, settings: dict[str, Any] | None = None) -> None:
        self.folder = folder
        self.command = [str(program), "run", str(job), *as_flags({"output": str(folder), **(settings or {})})]

    def train(self, *flags: str) -> None:
        result = subprocess.run([*self.command, *flags], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(f"flowtrain exited with {result.returncode}:\n{result.stderr[-2000:]}")

    def train_to(self, step: int, *flags: str) -> None:
        self.train(*as_flags({"train.until": f"{step} steps"}), *flags)

    def job(self) -> dict[str, Any]:
        """With its defaults filled in."""
        return tomllib.loads((self.folder / "job.toml").read_text())

    def report(self) -> Any:
        return json.loads((self.folder / "report.json").read_text())

    def metrics(self) -> list[Any]:
        return [json.loads(line) for line in (self.folder / "metrics.jsonl").read_text().splitlines()]

    def log(self) -> str:
        return (self.folder / "train.log").read_text()

    def last(self, name: str) -> Path:
        """A file of the newest checkpoint."""
        return self.folder / "checkpoints" / "last" / name


def read_text(path: Path) -> str:
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".gz" else content).decode().removesuffix("\n") + "\n"


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value)


def as_flags(settings: dict[str, Any]) -> list[str]:
    return [word for key, value in settings.items() for word in ("--set", f"{key}={as_toml(value)}")]


def fma_peak(program: Path) -> float:
    """Measures the FLOP/s of nothing but fused multiply-adds on all cores, with the program beside this flowtrain."""
    return float(subprocess.check_output(program.with_name("flowtrain-fma-peak")))
