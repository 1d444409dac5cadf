#!/usr/bin/env python3
"""Renders chat templates with flowtrain and with transformers, and counts those that are equal, refused and different.

The templates are those in the installed `trl` package, or in the folders that are given. A template is equal if each
chat gives the same bytes on both sides or is rejected by both. One that transformers renders for no chat does not take
plain text, and is counted apart. The script fails if any template differs, or if fewer than 95% are equal.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from datetime import datetime
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM

FIXED_NOW = datetime.fromisoformat("2024-07-26")
REFUSED, REJECTED = 3, 4  # The exit codes of flowtrain-render.
LEAST_EQUAL = 0.95

AWKWARD = "\u00a0\u2003 Stra\u00dfe \u0130\u03a3 e\u0301 \u6f22\u5b57 \U0001f469\u200d\U0001f52c\t\r\n\n\x1f\u3000"
MARKUP = "<b>a & b</b> 'one' \"two\" \\n {{ x }} {% y %} %s {0}\x00\x7f"
CHATS = [
    [("user", "What is a comma for?")],
    [("user", "Name a river."), ("assistant", "The Oder.")],
    [("system", "Answer in one word."), ("user", "Name a river."), ("assistant", "Oder")],
    [("system", "Count."), ("user", "1"), ("assistant", "2"), ("user", "3"), ("assistant", "4"), ("user", "5")],
    [("system", AWKWARD), ("user", AWKWARD), ("assistant", AWKWARD), ("user", MARKUP), ("assistant", MARKUP)],
    [("system", ""), ("user", " \n"), ("assistant", "")],
    [
        ("user", "Add 2 and 2. /think"),
        ("assistant", "<think>\nTwo pairs.\n</think>\n\nFour."),
        ("user", "And 3 more?"),
        ("assistant", " <think>Four and three\u2026 </think> Seven.</think>\n"),
    ],
    [("user", "Go on."), ("assistant", "<think>\nThis thought has no end")],
    [("user", "One."), ("user", "Two."), ("system", "Late."), ("assistant", "Three."), ("assistant", "Four.")],
    [("assistant", "I begin.")],
]
OPTIONS: list[dict[str, Any]] = [
    {"add_generation_prompt": False},
    {"add_generation_prompt": True},
    {"add_generation_prompt": False, "tools": None, "documents": None, "enable_thinking": True},
    {"add_generation_prompt": True, "tools": None, "documents": None, "enable_thinking": False},
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="folders to search for *.jinja, in place of trl's")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM.with_name("flowtrain-render"))
    return parser.parse_args()


def write_cases(folder: Path) -> list[Path]:
    """Writes the variables for each chat with each set of options."""
    paths: list[Path] = []
    for chat in CHATS:
        messages = [{"role": role, "content": content} for role, content in chat]
        for options in OPTIONS:
            paths.append(folder / f"{len(paths)}.json")
            paths[-1].write_text(json.dumps({"messages": messages, "bos_token": "<s>", "eos_token": "</s>", **options}))
    return paths


def render_reference(template: Path, case: Path) -> bytes | None:
    """Returns None if transformers raises an error."""
    try:
        compiled = _compile_jinja_template(template.read_bytes().decode())
        text: str = compiled.render(**json.loads(case.read_text()), strftime_now=FIXED_NOW.strftime)
    except Exception:  # A template can raise any of Python's errors.
        return None
    return text.encode()


def compare(program: Path, template: Path, cases: list[Path]) -> tuple[str, str]:
    """Returns the verdict, and its reason unless the template is equal."""
    references = [render_reference(template, case) for case in cases]
    refusal = ""
    for case, reference in zip(cases, references, strict=True):
        ours = subprocess.run([program, template, case], capture_output=True, check=False)
        if ours.returncode == REFUSED:
            refusal = ours.stderr.decode().strip()
        elif (ours.returncode, ours.stdout) != ((REJECTED, b"") if reference is None else (0, reference)):
            return "different", f"{case.read_text()}\n  theirs: {reference!r}\n  ours: {ours.stdout or ours.stderr!r}"
    if all(reference is None for reference in references):
        return "not for plain text", refusal or "both sides reject every chat"
    return ("refused", refusal) if refusal else ("equal", "")


def main() -> int:
    arguments = parse_arguments()
    folders = arguments.folders or [Path(str(distribution("trl").locate_file("trl")))]
    templates = sorted(path for folder in folders for path in folder.rglob("*.jinja"))
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        cases = write_cases(Path(scratch))
        for template in templates:
            verdict, reason = compare(arguments.program, template, cases)
            counts[verdict] += 1
            if reason:
                print(f"{template.name}: {verdict}: {reason}")
    tally = ", ".join(f"{counts[name]} {name}" for name in ("equal", "refused", "different", "not for plain text"))
    print(f"{len(templates)} templates, {len(cases)} renderings of each: {tally}")
    enough = counts["equal"] >= max(1, LEAST_EQUAL * (counts["equal"] + counts["refused"]))
    return 0 if enough and not counts["different"] else 1


if __name__ == "__main__":
    sys.exit(main())
