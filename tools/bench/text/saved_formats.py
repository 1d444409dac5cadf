#!/usr/bin/env python3
"""Saves pairs as Python's csv and json, pandas, `datasets` and the Translate Toolkit do, and reads them with flowtrain.

Each file must feed the records that a plain JSONL of the same pairs does, and SGML those that sacreBLEU finds in it.
With --speed, it also times each format by turns with the library that usually reads it, in seconds of CPU.
"""

import argparse
import csv
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

import datasets
import pandas
from sacrebleu.dataset.fake_sgml import FakeSGMLDataset
from translate.storage import tmx

Pairs = list[tuple[str, str]]

PROGRAM = Path(__file__).resolve().parents[3] / "build" / "bin" / "flowtrain"
WORDS = ["the", "harbour", "was", "quiet,", "über", "Nacht", "lag", "Nebel", "港口", "and", "then", "a", "bell"]
AWKWARD = ['"', '""', ",", ";", "|", "\t", "\n", "\\", "'", "&", "&amp;", "<b>", "]", "}", "\u00a0", "\u2028", "😀"]
NAMED = 'fields = ["en", "de"]'
SPREADSHEET = "header = true\nquoted = true"


def make_pairs(count: int, pieces: list[str]) -> Pairs:
    draw = random.Random(1)

    def sentence() -> str:
        words = draw.choices(pieces, k=draw.randint(3, 30))
        words.insert(draw.randrange(len(words)), "word")
        return " ".join(words)

    return [(sentence(), sentence()) for _ in range(count)]


def save_csv(pairs: Pairs, path: Path, dialect: str = "excel", encoding: str = "utf-8") -> None:
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, dialect).writerows([("en", "de"), *pairs])


def save_json(pairs: Pairs, path: Path) -> None:
    path.write_text(json.dumps([{"en": en, "de": de} for en, de in pairs], indent=2))


def save_tmx(pairs: Pairs, path: Path) -> None:
    memory = tmx.tmxfile(sourcelanguage="en")
    for en, de in pairs:
        memory.addtranslation(en, "en", de, "de")
    path.write_bytes(bytes(memory))


def savers(pairs: Pairs) -> Iterator[tuple[str, str, Callable[[Path], object]]]:
    """Gives each file's name, its dataset's keys, and what saves it."""
    frame = pandas.DataFrame(pairs, columns=["en", "de"])
    table = datasets.Dataset.from_pandas(frame)
    yield "excel.csv", "", lambda path: save_csv(pairs, path)
    yield "unix.csv", "", lambda path: save_csv(pairs, path, "unix")
    yield "marked.csv", "", lambda path: save_csv(pairs, path, encoding="utf-8-sig")
    yield "unicode.csv", "", lambda path: save_csv(pairs, path, "excel-tab", "utf-16")
    yield "excel.tsv", SPREADSHEET, lambda path: save_csv(pairs, path, "excel-tab")
    yield "pandas.csv", "", frame.to_csv
    yield "pandas.csv.gz", NAMED, frame.to_csv
    yield "pandas.csv.zip", "", frame.to_csv
    yield "semicolons.csv", "", lambda path: frame.to_csv(path, sep=";", index=False)
    yield "bare.csv", "header = false", lambda path: frame.to_csv(path, header=False, index=False)
    yield "numbered.csv", 'fields = ["0", "1"]', pandas.DataFrame(pairs).to_csv
    yield "pandas.tsv", SPREADSHEET, lambda path: frame.to_csv(path, sep="\t")
    yield "pandas.json", NAMED, lambda path: frame.to_json(path, orient="records")
    yield "pandas-lines.json", NAMED, lambda path: frame.to_json(path, orient="records", lines=True)
    yield "indented.json", NAMED, lambda path: save_json(pairs, path)
    yield "datasets.csv", "", table.to_csv
    yield "datasets.json", NAMED, table.to_json
    yield "datasets-array.json", NAMED, lambda path: table.to_json(path, lines=False, batch_size=len(pairs))
    yield "toolkit.tmx", "", lambda path: save_tmx(pairs, path)


def feed(program: Path, path: Path, keys: str, keeps_output: bool = True) -> bytes:
    job = path.with_name("job.toml")
    job.write_text(f'resources.threads = 1\n[data.d]\nfiles = "{path.name}"\nshuffle = "none"\n{keys}\n')
    output = subprocess.PIPE if keeps_output else subprocess.DEVNULL
    result = subprocess.run([program, "feed", job], stdout=output, stderr=subprocess.PIPE, check=False)
    if result.returncode != 0:
        print(result.stderr.decode(), file=sys.stderr)
    return result.stdout if result.returncode == 0 else b""


def compare(program: Path, folder: Path) -> bool:
    pairs = make_pairs(3000, WORDS + AWKWARD)
    clean = folder / "clean.jsonl"
    clean.write_text("".join(json.dumps({"en": en, "de": de}) + "\n" for en, de in pairs))
    expected = feed(program, clean, NAMED)
    same = {"clean.jsonl": expected.count(b"\n") == len(pairs)}
    for name, keys, save in savers(pairs):
        save(folder / name)
        same[name] = feed(program, folder / name, keys) == expected

    segments = "".join(f'<seg id="{n}">{en.replace(chr(10), " ")}</seg>\n' for n, (en, _) in enumerate(pairs))
    (folder / "set.sgm").write_text(f'<srcset setid="t">\n<doc docid="1">\n{segments}</doc>\n</srcset>\n')
    FakeSGMLDataset("set")._convert_format(str(folder / "set.sgm"), str(folder / "set.txt"))
    same["set.sgm"] = feed(program, folder / "set.sgm", "") == (folder / "set.txt").read_bytes()
    for name, is_same in same.items():
        print(f"{name}: {'the same' if is_same else 'DIFFERENT'}")
    return all(same.values())


def read_tmx(path: Path) -> None:
    for _, element in ElementTree.iterparse(path):
        if element.tag == "tu":
            element.clear()


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    def now() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = now()
    work(*arguments)
    return now() - start


def time_formats(program: Path, folder: Path, rounds: int) -> None:
    pairs = make_pairs(200_000, WORDS)
    formats: list[tuple[str, Callable[[Pairs, Path], None], str, Callable[[Path], object]]] = [
        ("large.csv", save_csv, "pandas.read_csv", pandas.read_csv),
        ("large.json", save_json, "json.loads", lambda path: json.loads(path.read_bytes())),
        ("large.tmx", save_tmx, "ElementTree.iterparse", read_tmx),
    ]
    for name, save, peer, read in formats:
        path = folder / name
        save(pairs, path)
        turns = [(cpu_seconds(feed, program, path, NAMED, False), cpu_seconds(read, path)) for _ in range(rounds)]
        ours, theirs = (median(side) for side in zip(*turns, strict=True))
        print(f"{name}: {path.stat().st_size / ours / 1e6:.0f} MB/s, {theirs / ours:.1f} times as fast as {peer}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as folder:
        same = compare(arguments.program, Path(folder))
        if arguments.speed:
            time_formats(arguments.program, Path(folder), arguments.rounds)
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
