#!/usr/bin/env python3
"""Runs each modifier in flowtrain and in OpusTrainer on the same lines, and exits with 1 if the outputs disagree.

With nothing random, the bytes must be equal. For the random modifiers, each output line is described by a few facts,
such as what a typo took out and put in, and each fact must be as frequent in one output as in the other.
OpusTrainer's `icu` tokenizer needs PyICU.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from modifier_jobs import Job, Modifier, add_arguments, aligned, lines_of, multi30k

TYPOS = "char_swap missing_char extra_char nearby_char similar_char skipped_space random_space repeated_char unichar"
# In standard errors. Among 1,000 facts that all agree, one would pass it by chance in fewer than 1 run of 100.
MOST_DEVIATION = 4.5

# From the lines that went in and those that came out.
Describe = Callable[[list[str], list[str]], Iterator[str]]


def difference(before: str, after: str) -> tuple[int, str, str]:
    """Where two texts begin to differ, and what each has from there to their common end."""
    start = len(os.path.commonprefix([before, after]))
    end = len(os.path.commonprefix([before[start:][::-1], after[start:][::-1]]))
    return start, before[start : len(before) - end], after[start : len(after) - end]


def changed(given: list[str], output: list[str]) -> Iterator[str]:
    for before, after in zip(given, output, strict=True):
        yield "kept" if before == after else "changed"


def one_typo(given: list[str], output: list[str]) -> Iterator[str]:
    for before, after in zip(given, output, strict=True):
        (source, target, *_), (new_source, new_target, *_) = before.split("\t"), after.split("\t")
        start, lost, gained = difference(source, new_source)
        yield f"{len(lost)} out, {len(gained)} in, target kept: {target == new_target}"
        yield f"{len(new_source.split()) - len(source.split())} more words"
        yield f"in quarter {4 * start // len(source)}"
        yield f"{sum(map(str.isupper, gained)) - sum(map(str.isupper, lost))} more capitals"
        # The two differ by design in the keys beside W and 9.
        if len(lost) < 2 and len(gained) < 2 and source[start : start + 1] not in ("w", "W", "9"):
            yield f"{lost!r} to {gained!r}"


def typos(given: list[str], output: list[str]) -> Iterator[str]:
    yield from changed(given, output)
    for before, after in zip(given, output, strict=True):
        yield f"{len(after) - len(before)} more characters"
        yield f"{after.count(' ') - before.count(' ')} more spaces"


def noise(given: list[str], output: list[str]) -> Iterator[str]:
    known = set(given)
    for line in output:
        source, target, *alignment = line.split("\t")
        if line not in known:
            yield f"sides equal: {source == target}, alignment: {alignment}"
            yield f"{len(source)} characters"
            yield f"near U+{ord(max(source)) >> (7 if ord(max(source)) < 0x4000 else 13):X}"


def merged(_: list[str], output: list[str]) -> Iterator[str]:
    for line in output:
        yield " and ".join(str(field.count("¶")) for field in line.split("\t")) + " lines"


def prefixed(given: list[str], output: list[str]) -> Iterator[str]:
    for before, after in zip(given, output, strict=True):
        words = " ".join(after.removesuffix(before).split()[1:-1])
        target = " ".join(before.split("\t")[1].split())
        yield f"{len(words.split())} words, line kept: {after.endswith(before)}"
        yield f"in quarter {4 * target.find(words) // len(target)}"


def tagged(given: list[str], output: list[str]) -> Iterator[str]:
    for before, after in zip(given, output, strict=True):
        fields = after.split("\t")
        yield f"{len(fields)} fields, {after.count('__source__')} tags"
        for name, old, new in zip(("source", "target"), before.split("\t"), fields, strict=False):
            yield f"{len(new.split()) - len(old.replace('▁', '').split())} more words in the {name}"
        words = fields[0].split()
        for index, word in enumerate(words[:-3]):
            if word == "__source__":
                yield f"{words[index + 1]} tagged, with a word of its target: {words[index + 3] in before.split()}"


class Comparison:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments = arguments
        self.folder = folder
        self.failed = False

    def outputs(self, lines: list[str], modifier: Modifier) -> tuple[bytes, bytes]:
        job = Job(self.arguments, self.folder, lines, [modifier])
        # Rounds must be whole, and so must chunks wherever they can be.
        rest = ["--no-shuffle", "--batch-size", str(math.gcd(len(lines), 4000)), "--workers", "0", "cat"]
        commands = job.ours + rest, job.theirs + rest
        ours, theirs = (subprocess.run(command, capture_output=True, check=True).stdout for command in commands)
        return ours, theirs

    def report(self, name: str, lines: list[str], result: str, passed: bool) -> None:
        print(f"| {name} | {len(lines):,} | {result} | {'yes' if passed else 'NO'} |", flush=True)
        self.failed |= not passed

    def same_bytes(self, name: str, lines: list[str], modifier: Modifier) -> None:
        ours, theirs = self.outputs(lines, modifier)
        result = f"{len(ours):,} bytes and {len(theirs):,}, {len(set(lines_of(ours)) - set(lines)):,} lines changed"
        self.report(name, lines, result, ours == theirs)

    def more_links(self, name: str, lines: list[str], modifier: Modifier) -> None:
        """Where one new token covers several words, OpusTrainer loses the links of all but the first."""
        ours, theirs = (
            {(*line.split("\t")[:2], link) for line in lines_of(output) for link in line.split("\t")[2].split()}
            for output in self.outputs(lines, modifier)
        )
        result = f"{len(ours):,} links and {len(theirs):,}, which must be among them"
        self.report(name, lines, result, bool(theirs) and ours >= theirs)

    def same_rates(self, name: str, lines: list[str], modifier: Modifier, describe: Describe) -> None:
        ours, theirs = (Counter(describe(lines, lines_of(output))) for output in self.outputs(lines, modifier))

        def deviation(fact: str) -> float:
            total = ours[fact] + theirs[fact]
            return abs(ours[fact] - theirs[fact]) / math.sqrt(max(total * (1 - total / (2 * len(lines))), 1))

        facts = sorted(ours | theirs)
        worst = max(facts, key=deviation)
        result = f"{len(facts)} facts; furthest, at {deviation(worst):.1f}: {worst} ({ours[worst]} and {theirs[worst]})"
        self.report(name, lines, result, deviation(worst) <= MOST_DEVIATION)


def compare_bytes(comparison: Comparison, data: Path) -> None:
    for name in ("UpperCase", "TitleCase", "RemoveEndPunct"):
        comparison.same_bytes(f"{name}, Multi30k", multi30k(data), {name: 1})
    # Of the planes that have case. Python would end a line at some of the controls.
    characters = [chr(code) for code in range(0x20, 0x20000) if not 0xD800 <= code <= 0xDFFF]
    every = [f"{character}a b{character}{character} c{character}\td{character}" for character in characters]
    for name in ("UpperCase", "TitleCase", "RemoveEndPunct"):
        comparison.same_bytes(f"{name}, every character", every, {name: 1})
    pieces = f"spm:{data}/opustrainer/vocab.zhen.spm"
    for direction in ("enzh", "zhen"):
        for tokenizer in ("spaces", "icu:zh", pieces):
            side = {"detokenize": "spaces", "tokenize": tokenizer}
            name = f"Retokenize to {tokenizer.split(':')[0]}, {direction}"
            comparison.same_bytes(name, aligned(data, direction), {"Retokenize": 1, "src": side, "trg": side})
        vocabularies = {f"spm_vocab_{side}": pieces.removeprefix("spm:") for side in ("src", "trg")}
        comparison.same_bytes(f"Tags at 0 with spm, {direction}", aligned(data, direction), {"Tags": 0, **vocabularies})
    sides = {"src": {"tokenize": pieces}, "trg": {"detokenize": "icu:zh", "tokenize": pieces}}
    comparison.more_links("Retokenize from icu to spm, enzh", aligned(data, "enzh"), {"Retokenize": 1, **sides})


def compare_rates(comparison: Comparison, data: Path) -> None:
    pairs = multi30k(data)[:28000]
    links = aligned(data, "enzh") * 800
    for name, probability in (("UpperCase", 0.07), ("TitleCase", 0.05), ("RemoveEndPunct", 0.2)):
        comparison.same_rates(f"{name} {probability}", pairs, {name: probability}, changed)
    for kind in TYPOS.split():
        comparison.same_rates(f"Typos, {kind}", pairs, {"Typos": 1, kind: 1}, one_typo)
    for kind in ("missing_char", "skipped_space", "random_space"):
        comparison.same_rates(f"Typos, {kind}, aligned", links, {"Typos": 1, kind: 1}, one_typo)
    comparison.same_rates("Typos 0.5", pairs, {"Typos": 0.5}, typos)
    comparison.same_rates("Noise 0.5", pairs, {"Noise": 0.5}, noise)
    comparison.same_rates("Noise 0.5, aligned", links, {"Noise": 0.5}, noise)
    comparison.same_rates("Merge 0.3", [line.replace("\t", " ¶\t¶ ") for line in pairs], {"Merge": 0.3}, merged)
    comparison.same_rates("Prefix 0.5", pairs, {"Prefix": 0.5}, prefixed)
    comparison.same_rates("Tags 0.1", links, {"Tags": 0.1}, tagged)
    comparison.same_rates("Tags 0.05, three modes", links, {"Tags": 0.05, "augment": 0.3, "replace": 0.3}, tagged)
    comparison.same_rates("Tags 0.05, augment", links, {"Tags": 0.05, "augment": 1, "tag": 0}, tagged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser)
    arguments = parser.parse_args()
    print("| Modifier | Lines | flowtrain and OpusTrainer | Agree |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(arguments, Path(folder))
        compare_bytes(comparison, arguments.data)
        compare_rates(comparison, arguments.data)
    sys.exit(1 if comparison.failed else 0)


if __name__ == "__main__":
    main()
