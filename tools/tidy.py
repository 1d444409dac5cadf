"""Runs clang-tidy on source files, for tools/lint. Usage, from the repository's root: tidy.py FILE...

Nearly all of clang-tidy's time goes into the headers of libraries. So files with the same flags are checked together,
as one translation unit. Any file that is then found at fault is checked alone, and only that verdict counts.

A file that passed is checked again only when it, a header that it includes, its flags or the checks change.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TIDY = "clang-tidy-19"
WORK = Path("build/lint").resolve()
MOST_TOGETHER = 12
# Flags that only GCC knows, or that change nothing but the machine code.
IDLE_FLAGS = {"-Wno-subobject-linkage", "-fPIC", "-fno-semantic-interposition"}


@dataclass(frozen=True)
class Source:
    path: Path
    folder: str
    command: tuple[str, ...]  # Without its input and output.
    checks: str

    def stamp(self) -> Path:
        rule = output_of([*self.command, "-MM", str(self.path)], self.folder)
        digest = hashlib.sha256(f"{self.checks}{self.command}".encode())
        for name in shlex.split(rule.partition(":")[2].replace("\\\n", " ")):
            digest.update(Path(self.folder, name).read_bytes())
        return WORK / "passed" / digest.hexdigest()

    def private_names(self) -> set[str] | None:
        """What it declares outside any class or function. None if it could change the meaning of other files."""
        text = self.path.read_text()
        if (
            re.search(r"^#(define|undef)|^int main\(|^using namespace (?!std)", text, re.MULTILINE)
            or types_in(text) & public_types()
        ):
            return None
        # Two files may well have the same alias.
        text = re.sub(r"(?m)^using (\w+) = [\w:]+::\1;", "", text)
        return types_in(text) | set(
            re.findall(r"(?m)^(?!using|namespace|class|struct|TEST)\w[^(={;\n]*?[ &*](\w+) ?[(={]", text)
        )


def types_in(text: str) -> set[str]:
    return set(re.findall(r"(?m)^(?:class|struct|enum class|using) (\w+)(?: final)? [:={]", text))


@cache
def public_types() -> set[str]:
    headers = (header for folder in ("graph", "gpu", "nodes", "tests") for header in Path(folder).rglob("*.h"))
    return {name for header in headers for name in types_in(header.read_text())}


def output_of(command: list[str], folder: str = ".") -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


@cache
def checks_in(folder: Path) -> str:
    return output_of([TIDY, "--dump-config", str(folder / "any.cpp"), "--"])


def compile_commands() -> dict[Path, dict[str, str]]:
    """Each source's entry. The sources of a folder that is compiled as one unit all have that unit's."""
    entries: dict[Path, dict[str, str]] = {}
    for entry in json.loads(Path("build/compile_commands.json").read_text()):
        file = Path(entry["file"])
        included = re.findall(r'#include "(.*)"', file.read_text()) if file.parent.name == "Unity" else [file]
        entries |= {Path(name).resolve(): entry for name in included}
    return entries


def find_sources(names: list[str]) -> list[Source]:
    entries = compile_commands()
    sources = []
    for path in (Path(name).resolve() for name in names if name.endswith(".cpp")):
        if entry := entries.get(path):
            words = [word for word in shlex.split(entry["command"]) if word not in IDLE_FLAGS]
            sources.append(Source(path, entry["directory"], tuple(words[: words.index("-o")]), checks_in(path.parent)))
    return sources


def group(sources: list[Source]) -> list[list[Source]]:
    """The largest first. No two files of a group seem to declare the same name."""
    groups: list[tuple[list[Source], set[str] | None]] = []
    for source in sources:
        names = source.private_names()
        for members, taken in groups:
            alike = (members[0].command, members[0].checks) == (source.command, source.checks)
            if alike and len(members) < MOST_TOGETHER and names is not None and taken is not None and not names & taken:
                members.append(source)
                taken |= names
                break
        else:
            groups.append(([source], names))
    return sorted((members for members, _ in groups), key=len, reverse=True)


def findings_in(sources: list[Source]) -> str:
    """Empty if they pass."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        command = [TIDY, "--quiet", str(sources[0].path), "--", *sources[0].command[1:]]
        if len(sources) > 1:
            # By this name the static analyzer knows to look into the files that it includes.
            unit = Path(folder, "UnifiedSource.cpp")
            unit.write_text("".join(f'#include "{source.path}"  // NOLINT\n' for source in sources))
            settings = next(file for above in sources[0].path.parents if (file := above / ".clang-tidy").exists())
            Path(folder, ".clang-tidy").write_text(settings.read_text())
            # One file's locals may well have the names of another's constants.
            command = [TIDY, "--quiet", str(unit), "--", *sources[0].command[1:], "-Wno-shadow"]
        result = subprocess.run(command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return "" if result.returncode == 0 else result.stdout or f"{TIDY} failed on {sources[0].path}\n"


def check(sources: list[Source]) -> list[Source]:
    """Prints what it finds, and returns those that pass."""
    findings = findings_in(sources) if sources else ""
    if not findings:
        return sources
    if len(sources) == 1:
        print(re.sub(r"(?m)^.* warnings? generated.\n", "", findings), end="", flush=True)
        return []
    print("tidy.py: checking apart, after", re.findall(r".*error.*", findings)[:1], file=sys.stderr)
    blamed = set(re.findall(r"(?m)^(\S+):\d+:\d+: error", findings))
    suspects = [source for source in sources if str(source.path) in blamed]
    others = [source for source in sources if source not in suspects]
    # With the fault in a header, any of them may be the cause.
    parts = [*([source] for source in suspects), others] if suspects else [others[::2], others[1::2]]
    return [source for part in parts for source in check(part)]


def main() -> int:
    (WORK / "passed").mkdir(parents=True, exist_ok=True)
    sources = find_sources(sys.argv[1:])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        stamps = dict(zip(sources, pool.map(Source.stamp, sources), strict=True))
        groups = group([source for source in sources if not stamps[source].exists()])
        for done in as_completed([pool.submit(check, members) for members in groups]):
            for source in done.result():
                stamps[source].touch()
    return 0 if all(stamp.exists() for stamp in stamps.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
