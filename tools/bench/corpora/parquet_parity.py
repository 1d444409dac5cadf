#!/usr/bin/env python3
"""Saves the same rows as pyarrow, pandas and `datasets` do, and checks that each file feeds as the clean JSONL does.

It also cuts and corrupts those files at random: each must be exit 1 with its name, or where the damage cannot be seen,
exit 0. It needs `pip install pyarrow pandas datasets`.
"""

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

sys.path.append(str(Path(__file__).resolve().parents[1]))
from runs import DEFAULT_PROGRAM, as_flags

WORDS = ["oak", "Straße", "猫", "🌲", 'a "quote"', "back\\slash", "line\nbreak", "tab\tstop", "\x01", "río", "NA"]
FIELDS = [
    ["text"],
    ["text", "kind"],
    ["translation.en", "translation.fr"],
    ["messages"],
    ["messages.1.content", "messages.0.content"],
    ["{id} {kind}: {translation.en} ({score}, {good})", "text"],
]


def make_rows(count: int) -> list[dict[str, Any]]:
    draw = random.Random(1)

    def text() -> str | None:
        if draw.random() < 0.06:
            return draw.choice([None, "", " \n"])
        return " ".join(draw.choices(WORDS, k=draw.randint(1, 40)))

    def chat() -> list[dict[str, Any]] | None:
        turns = [{"role": ["user", "assistant"][turn % 2], "content": text()} for turn in range(draw.randint(0, 4))]
        return turns if draw.random() > 0.03 else None

    return [
        {
            "id": number * 1000003,
            "text": text(),
            "kind": draw.choice(["news", "web", "law", None]),
            "score": draw.choice([draw.random(), 3.0, 1e-9, 1e22, None]),
            "good": draw.random() < 0.5,
            "translation": {"en": text(), "fr": text()} if draw.random() > 0.03 else None,
            "messages": chat(),
        }
        for number in range(count)
    ]


def with_type(table: Any, name: str, kind: Any) -> Any:
    return table.set_column(table.schema.get_field_index(name), name, table[name].cast(kind))


def save_with_pyarrow(table: Any, folder: Path) -> Iterator[Path]:
    codecs = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
    for codec, pages, words in itertools.product(codecs, ["1.0", "2.0"], [True, False]):
        path = folder / f"{codec}-pages{pages}-dictionary{words}.parquet"
        pq.write_table(
            table,
            path,
            compression=codec,
            data_page_version=pages,
            use_dictionary=words,
            row_group_size=1700,
            data_page_size=9000,
        )
        yield path
    variants: dict[str, dict[str, Any]] = {
        "checksums": {"write_page_checksum": True, "write_page_index": True},
        "delta": {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}},
        "delta-lengths": {"use_dictionary": False, "column_encoding": {"text": "DELTA_LENGTH_BYTE_ARRAY"}},
        "spark": {"flavor": "spark", "version": "1.0", "use_compliant_nested_type": False, "store_schema": False},
        "tiny-groups": {"row_group_size": 7},
    }
    for name, options in variants.items():
        pq.write_table(table, folder / f"{name}.parquet", **options)
        yield folder / f"{name}.parquet"
    kinds = {
        "large": pa.large_string(),
        "view": pa.string_view(),
        "binary": pa.binary(),
        "words": pa.dictionary(pa.int32(), pa.string()),
    }
    for name, kind in kinds.items():
        changed = with_type(table, "text", kind)
        pq.write_table(changed, folder / f"{name}.parquet")
        yield folder / f"{name}.parquet"
        for new, compression in itertools.product([pa.ipc.new_file, pa.ipc.new_stream], [None, "lz4", "zstd"]):
            path = folder / f"{name}-{new.__name__}-{compression}.arrow"
            with new(path, changed.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
                writer.write_table(changed, max_chunksize=600)
            yield path
    ds.write_dataset(
        table, folder / "parts", format="parquet", max_rows_per_file=400, max_rows_per_group=400, use_threads=False
    )
    yield folder / "parts"


def save_with_others(rows: list[dict[str, Any]], folder: Path) -> Iterator[Path]:
    frame = pd.DataFrame(rows)
    frame.to_parquet(folder / "pandas.parquet")
    frame.astype({"kind": "category"}).to_parquet(folder / "pandas-index.parquet", index=True)
    frame.astype({"kind": "category"}).to_feather(folder / "pandas.feather")
    datasets.disable_progress_bars()
    saved = datasets.Dataset.from_list(rows)
    saved.to_parquet(folder / "datasets.parquet")
    saved.save_to_disk(folder / "saved", num_shards=3)
    datasets.load_from_disk(folder / "saved").map(lambda row: {"id": 0})  # It leaves a cache in the folder.
    datasets.DatasetDict(train=saved, test=saved.select([0])).save_to_disk(folder / "splits")
    names = ["pandas.parquet", "pandas-index.parquet", "pandas.feather", "datasets.parquet", "saved", "splits/train"]
    return (folder / name for name in names)


def feed(program: Path, path: Path, fields: list[str]) -> tuple[subprocess.CompletedProcess[bytes], Any]:
    job, report = path.parent / "job.toml", path.parent / "report.json"
    job.write_text("")
    flags = as_flags({"data.d": {"files": str(path), "fields": fields, "shuffle": "none"}})
    result = subprocess.run([program, "feed", job, "--report", report, *flags], capture_output=True, timeout=60)
    return result, json.loads(report.read_text())["data"] if result.returncode == 0 else None


def damage(program: Path, paths: list[Path], trials: int) -> int:
    """Returns how many trials went wrong."""
    draw = random.Random(2)
    counts = {"refused": 0, "unseen": 0, "wrong": 0}
    for trial in range(trials):
        path = draw.choice(paths)
        content = bytearray(path.read_bytes())
        cut = trial % 4 == 0
        if cut:
            del content[draw.randrange(len(content)) :]
        for _ in range(0 if cut else 8):
            # Half of the changes are near an end, where the schema and the footer lie.
            place = draw.randrange(len(content)) if trial % 2 else draw.randrange(-2000, 600)
            content[place] = draw.randrange(256)
        broken = path.with_name("broken" + path.suffix)
        broken.write_bytes(content)
        result, _ = feed(program, broken, draw.choice(FIELDS))
        # A changed name of a column is exit 2.
        refused = result.returncode in ((1,) if cut else (1, 2)) and broken.name.encode() in result.stderr
        outcome = "refused" if refused else "unseen" if result.returncode == 0 and not cut else "wrong"
        counts[outcome] += 1
        if outcome == "wrong":
            print(f"WRONG: trial {trial} of {path.name}: exit {result.returncode}, {result.stderr[-300:]!r}")
    print("damaged files:", counts)
    return counts["wrong"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--damaged", type=int, default=400)
    arguments = parser.parse_args()
    rows = make_rows(arguments.rows)
    wrong = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        clean = folder / "clean.jsonl"
        clean.write_text("".join(json.dumps(row) + "\n" for row in rows))
        paths = [*save_with_pyarrow(pa.Table.from_pylist(rows), folder), *save_with_others(rows, folder)]
        for fields in FIELDS:
            expected, account = feed(arguments.program, clean, fields)
            expected.check_returncode()
            for path in paths:
                result, found = feed(arguments.program, path, fields)
                if (result.stdout, found) != (expected.stdout, account):
                    wrong += 1
                    print(f"WRONG: {path.name} with {fields}: {found} for {account}, {result.stderr[-300:]!r}")
        print(f"{len(paths)} files and folders, {len(FIELDS)} choices of fields: {wrong} differ from the JSONL")
        wrong += damage(arguments.program, [path for path in paths if path.is_file()], arguments.damaged)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
