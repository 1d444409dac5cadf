"""A folder with Multi30k as plain text, in which flowtrain and its peers are run."""

import argparse
import gzip
import json
import subprocess
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[3] / "build" / "bin" / "flowtrain"


class Workbench:
    """What lies in the folder is kept between runs, so a model is trained only once."""

    def __init__(self, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument(
            "multi30k", type=Path, help="a folder with train.en.gz, valid.de.gz, test2016.en.gz and so on"
        )
        parser.add_argument("folder", type=Path, help="where to work")
        parser.add_argument("--program", type=Path, default=PROGRAM)
        arguments = parser.parse_args()
        self.corpus: Path = arguments.multi30k.resolve()
        self.folder: Path = arguments.folder.resolve()
        self.program: Path = arguments.program.resolve()
        self.failures = 0
        self.folder.mkdir(parents=True, exist_ok=True)
        for file in self.corpus.glob("*.gz"):
            (self.folder / file.stem).write_bytes(gzip.decompress(file.read_bytes()))

    def lines(self, name: str) -> list[str]:
        return (self.folder / name).read_text().removesuffix("\n").split("\n")

    def write(self, name: str, lines: list[str]) -> None:
        (self.folder / name).write_text("".join(line + "\n" for line in lines))

    def json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text())

    def call(self, *command: str | Path, lines: list[str] | None = None) -> subprocess.CompletedProcess[str]:
        text = "".join(line + "\n" for line in lines or [])
        result = subprocess.run(command, cwd=self.folder, input=text, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(f"{command} exited with {result.returncode}:\n{result.stderr[-3000:]}")
        return result

    def flowtrain(self, *arguments: str, lines: list[str] | None = None) -> list[str]:
        return self.call(self.program, *arguments, lines=lines).stdout.removesuffix("\n").split("\n")

    def run(self, name: str, job: str) -> str:
        """Runs a job, and returns its output folder."""
        (self.folder / f"{name}.toml").write_text(job)
        self.flowtrain("run", f"{name}.toml")
        return f"runs/{name}"

    def export(self, run: str, form: str, *flags: str) -> Path:
        folder = self.folder / f"{Path(run).name}-{form}"
        self.call("rm", "-rf", folder)
        self.flowtrain("export", run, "--to", form, str(folder), *flags)
        return folder

    def judge(self, what: str, holds: bool) -> None:
        print(f"{'ok    ' if holds else 'FAILED'} {what}", flush=True)
        self.failures += not holds
