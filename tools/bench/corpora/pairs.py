#!/usr/bin/env python3
"""Compares Firefox's chain for pairs with OpusCleaner's, in its decisions and in its speed, language aside.

It needs `pip install opuscleaner zstandard`, with opuscleaner-clean in PATH, and GNU time.
"""

import argparse
import gzip
import json
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from write_jobs import by_turns, megabytes, seconds_of, write_corpus

SIDES = ["en", "de"]


def firefox_chain() -> Any:
    steps: list[tuple[str, dict[str, Any], str | None]] = [
        ("remove_empty_lines", {}, None),
        *(("normalize_whitespace", {"COLLAPSE": True}, side) for side in SIDES),
        *(("deescape-special-chars", {"LANG1": "other"}, side) for side in SIDES),
        ("remove_frequent_patterns", {"PATTERN_FILE": "remove_frequent_patterns.txt"}, None),
        ("max_length", {"MAXLENGTH": 150, "MINLENGTH": 1}, None),
        ("max_word_length", {"MAXWORDLENGTH": 150}, None),
        ("fix_wiki", {}, None),
        ("alpha_ratio", {"LANG1": SIDES[0], "LANG2": SIDES[1]}, None),
        ("src_trg_ratio", {"RATIO": 0.5}, None),
        ("num_mismatch", {"RATIO": 1}, None),
        ("url_mismatch", {}, None),
    ]
    filters = [{"filter": name, "parameters": parameters, "language": side} for name, parameters, side in steps]
    return {"version": 1, "files": [f"corpus.{side}.gz" for side in SIDES], "filters": filters}


def noisy(pairs: list[tuple[str, str]], count: int) -> Iterator[str]:
    """Gives half of the pairs a crawl's faults, on one side or on both. Each pair ends in a word of its own."""
    draw = random.Random(1)

    def insert(*choices: str) -> Callable[[str], str]:
        def fault(text: str) -> str:
            words = text.split(" ")
            words.insert(draw.randrange(len(words) + 1), draw.choice(choices))
            return " ".join(words)

        return fault

    faults: list[Callable[[str], str]] = [
        lambda text: text.replace(" ", draw.choice(["  ", "\u00a0", " \u2009"]), 2),
        lambda text: draw.choice(["• ", "•", " - ", "- ", "* "]) + text,
        lambda text: " ".join([text] * draw.randint(2, 16)),
        lambda text: " ".join(text.split()[: draw.randint(0, 6)]),
        lambda text: draw.choice(pairs)[1],
        lambda text: text + draw.choice([" 12", " ***", " | -", " 😀"]) * draw.randint(3, 30),
        lambda text: text.replace(". ", ".").replace(" ", ".", 1),
        lambda text: text.upper(),
        insert("&amp;", "&quot;so&quot;", "&#91;a&#93;", "&lt;b&gt;", "&nbsp;", "&apos;s"),
        insert("x" * 149, "x" * 150, "x" * 151),
        insert("[1]", "[23]", "[[Rome]]", "[[Rome|city]]", "== Life ==", ".mw-parser-output"),
        insert("12", "012", "1,000", "1.000", "3.5", "-4", "10:30", "2nd", "B52", "(1999)", "5%", "1-2"),
        insert("https://example.org/a?b=1", "www.example.com", "me@example.org", "example.net/x.", "10.0.0.1", "e.g."),
        insert(
            "Привет, как у тебя дела сегодня",
            "Это очень длинное предложение на совсем другом языке и ничего больше",
        ),
    ]
    for number in range(count):
        sides = list(pairs[number % len(pairs)])
        for fault in draw.choices(faults, k=draw.choice([0, 0, 0, 1, 1, 2])):
            for side in draw.choice([[0], [1], [0, 1]]):
                sides[side] = fault(sides[side])
        mark = "".join(chr(ord("a") + int(digit)) for digit in str(number))
        yield f"{sides[0]}\t{sides[1]} {mark}\n"


def by_mark(path: Path) -> dict[bytes, bytes]:
    return {line.split()[-1]: line for line in path.read_bytes().splitlines()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", type=Path, nargs=2, help="line-parallel English and German, in gzip")
    parser.add_argument("--pairs", type=int, default=100000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    sides = (gzip.decompress(path.read_bytes()).decode().replace("\t", " ").splitlines() for path in arguments.sides)
    lines = list(noisy(list(zip(*sides, strict=True)), arguments.pairs))
    with tempfile.TemporaryDirectory() as name:
        small, large, chain, theirs, ours = (
            Path(name, file) for file in ["small.tsv", "large.tsv", "a.filters.json", "theirs.tsv", "ours.tsv"]
        )
        small.write_text("".join(lines))
        large.write_text("".join(lines) * 10)
        chain.write_text(json.dumps(firefox_chain()))

        def peer(*flags: str) -> float:
            command = ["opuscleaner-clean", *flags, "--input", str(small), "--output", str(theirs), str(chain), *SIDES]
            return megabytes(small) / seconds_of(lambda: subprocess.run(command, capture_output=True, check=True))

        peer()
        expected = by_mark(theirs)
        for clean in [str(chain), "pairs"]:
            write_corpus({"files": str(small), "clean": clean}, ours)
            kept = by_mark(ours)
            differing = [(kept.get(mark) or expected[mark]).decode() for mark in kept.keys() ^ expected.keys()]
            # The preset names no languages, so it takes Cyrillic for letters.
            foreign = sum(bool(re.search("[\u0400-\u04ff]", line)) for line in differing)
            edited = sum(line != kept.get(mark, line) for mark, line in expected.items())
            print(
                f"{Path(clean).name}: keeps {len(kept)} of {len(lines)}, and OpusCleaner {len(expected)}; "
                f"{len(differing)} decisions differ, {foreign} of them on Russian, and {edited} kept pairs differ"
            )
        cores = len(os.sched_getaffinity(0))
        if arguments.rounds > 0:
            by_turns(
                arguments.rounds,
                flowtrain=lambda: megabytes(large) / write_corpus({"files": str(large), "clean": str(chain)}, ours)[0],
                opuscleaner=peer,
                opuscleaner_parallel=lambda: peer(
                    "--parallel", str(cores), "--batch-size", str(len(lines) // cores + 1)
                ),
            )


if __name__ == "__main__":
    main()
