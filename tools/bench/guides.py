#!/usr/bin/env python3
"""Follows guides of the manual as a reader would, each in an empty folder, and prints what their commands say.

An `sh` block is run, and a `python` block too. A `toml` block is saved as job.toml, unless its first line names another
file. A `cd` lasts to the guide's end. The files that a guide expects its reader to bring are made up, from the samples
of `flowtrain init`.

It downloads the guides' public models, and needs the other programs that they call. With --tiny, as in the tests, it
needs neither: tiny models stand in, runs are cut short, and the lines that call other programs are left out.
"""

import argparse
import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from runs import DEFAULT_PROGRAM

SOURCE = Path(__file__).resolve().parents[2]
OTHER_PROGRAMS = re.compile(r"(?m)^(hf|llama-cli|marian-decoder|pip|python|zstdcat) .*\n")
OTHER_MODULES = re.compile(r"(?m)^import .*(ctranslate2|torch|transformers)")
TINY_MODELS = {
    "HuggingFaceTB--SmolLM2-135M-Instruct": "llama",
    "Helsinki-NLP--opus-mt-tc-big-en-fr": "translation/opus-mt",
}
SHORTER = 25  # With --tiny, each count of steps in a guide and in its sample's job is divided by this.
SHORTEN = rf"""perl -pi -e 's/(\d+)(?= steps")/int(($1 + {SHORTER - 1}) \/ {SHORTER})/ge'"""


def bring_files(guide: str, program: Path, folder: Path) -> None:
    """Writes the reader's own files that the guide's text names."""

    def sample(kind: str) -> Path:
        subprocess.run([program, "init", "--for", kind, folder / ".sample"], check=True, stdout=subprocess.DEVNULL)
        return folder / ".sample" / "data"

    if "train.fr" in guide:
        pairs = [line.split(",") for line in ("red cat,CAT RED", "old dog,DOG OLD", "small bird,BIRD SMALL")]
        for name, ending in (("train", " tree"), ("dev", " stone"), ("test", " river")):
            for side, language in enumerate(("en", "fr")):
                (folder / f"{name}.{language}").write_text("".join(f"{pair[side]}{ending}\n" for pair in pairs))
    elif "en-fr.txt.zip" in guide:
        data = sample("translation")
        (data / "opus").mkdir()
        for name, language in (("words", "en"), ("iso", "fr")):
            (data / "opus" / f"corpus.{language}").write_bytes(
                gzip.decompress((data / f"valid.{name}.gz").read_bytes())
            )
        shutil.make_archive(str(folder / "en-fr.txt"), "zip", data / "opus")
    if "questions.txt" in guide:
        (folder / "questions.txt").write_text(
            "Which of these rivers is the longest one, if you count it from its source?\n"
        )
    if "en-de.tsv.gz" in guide:
        (folder / "en-de.tsv.gz").write_bytes(gzip.compress(b"The dog runs home.\tDer Hund rennt nach Hause.\t0.9\n"))


def script_of(guide: str, tiny: bool) -> str:
    script = "set -eo pipefail\n"
    for indent, language, block in re.findall(r"(?ms)^( *)```(\w*)\n(.*?)^ *```", guide):
        block = re.sub(f"(?m)^{indent}", "", block)
        if tiny:
            block = re.sub(r"\d+(?= steps)|(?<=step-)\d+", lambda found: str(-(-int(found[0]) // SHORTER)), block)
        if language == "toml":
            named = re.match(r"# (\w+\.toml)\n", block)
            script += f"printf %s {shlex.quote(block)} >{named[1] if named else 'job.toml'}\n"
        elif language == "python" and not (tiny and OTHER_MODULES.search(block)):
            script += f"{shlex.quote(sys.executable)} -c {shlex.quote(block)}\n"
        elif language == "sh":
            for line in (OTHER_PROGRAMS.sub("", block) if tiny else block).splitlines():
                script += f"echo {shlex.quote('$ ' + line)}\n{line}\n"
                if tiny and line.startswith("flowtrain init"):
                    script += f"find . -name job.toml -not -path '*/runs/*' -exec {SHORTEN} {{}} +\n"
    return script


def follow(path: Path, program: Path, tiny: bool) -> bool:
    guide = path.read_text()
    script = script_of(guide, tiny)
    if "\nflowtrain " not in script:
        sys.exit(f"{path} has no command to run")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = {
            "PATH": f"{program.resolve().parent}:{os.environ['PATH']}",
            "EXAMPLES": str(SOURCE / "docs/examples"),
        }
        if tiny:
            settings["HF_HUB_CACHE"] = str(folder / ".hub")
            for public, own in TINY_MODELS.items():
                model = folder / f".hub/models--{public}/snapshots/main"
                shutil.copytree(SOURCE / "tests/references" / own, model)
                # Neither has learned positions, and a chat in bytes is longer than the length that they declare.
                config = json.loads((model / "config.json").read_text()) | {"max_position_embeddings": 512}
                (model / "config.json").write_text(json.dumps(config))
        bring_files(guide, program, folder)
        result = subprocess.run(["bash", "-c", script], cwd=folder, env=os.environ | settings, stdin=subprocess.DEVNULL)
    print(f"{path.name}: {'passed' if result.returncode == 0 else 'FAILED'}", flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("guides", type=Path, nargs="+", help="files of docs/guides")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    given = parser.parse_args()
    passed = [follow(guide, given.program, given.tiny) for guide in given.guides]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
