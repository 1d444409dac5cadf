"""What the checks of pretraining share: a folder to work in, and the program."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[3] / "build" / "bin" / "flowtrain"


class Bench:
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, help="where to work")
        parser.add_argument("--program", type=Path, default=PROGRAM)
        self.arguments = parser.parse_args()
        self.folder: Path = self.arguments.folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.failures = 0

    def call(self, *command: str | Path, text: str = "") -> str:
        result = subprocess.run(command, cwd=self.folder, input=text.encode(), capture_output=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(f"{command} exited with {result.returncode}:\n{result.stderr[-3000:].decode()}")
        return result.stdout.decode(errors="replace")

    def flowtrain(self, *arguments: str | Path, text: str = "") -> str:
        return self.call(self.arguments.program.resolve(), *arguments, text=text)

    def train(self, name: str, job: str, *settings: str) -> Any:
        """Runs a job anew, into the folder of its name, and returns its report."""
        self.call("rm", "-rf", name)
        (self.folder / f"{name}.toml").write_text(f'output = "{name}"\n{job}')
        self.flowtrain("run", f"{name}.toml", *(word for setting in settings for word in ("--set", setting)))
        return json.loads((self.folder / name / "report.json").read_text())

    def export(self, run: str, form: str) -> Path:
        folder = self.folder / f"{run}-{form}"
        self.call("rm", "-rf", folder)
        self.flowtrain("export", run, "--to", form, folder)
        return folder

    def judge(self, what: str, holds: bool) -> None:
        print(f"{'ok    ' if holds else 'FAILED'} {what}", flush=True)
        self.failures += not holds
