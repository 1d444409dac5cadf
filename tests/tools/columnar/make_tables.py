#!/usr/bin/env python3
"""Writes the files in fixtures/, which the tests beside it read. It needs `pip install pyarrow pandas datasets`."""

import datetime
import decimal
import json
import shutil
from pathlib import Path
from typing import Any

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).resolve().parent / "fixtures"


def make_row(number: int) -> dict[str, Any]:
    odd: dict[int, str | None] = {2: None, 5: "", 7: " \n", 8: 'a "Straße"\n\\ 猫\x01'}
    turns = [{"role": "user", "content": f"ask {number}"}, {"role": "assistant", "content": f"say {number}"}]
    return {
        "id": number,
        "text": odd.get(number, f"row {number}"),
        "kind": ["news", "web", None][number % 3],
        "score": number / 4,
        "pair": None if number == 4 else {"en": f"tree {number}", "fr": None if number == 6 else f"arbre {number}"},
        "messages": None if number == 1 else turns[: 1 if number == 9 else 2],
    }


def save_rows() -> None:
    """All of these hold the rows of rows.jsonl."""
    rows = [make_row(number) for number in range(12)]
    lines = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)
    (FOLDER / "rows.jsonl").write_text("".join(lines))
    table = pa.Table.from_pylist(rows)
    for index, codec in enumerate(["none", "snappy", "gzip", "brotli", "lz4", "zstd"]):
        pq.write_table(
            table,
            FOLDER / f"{codec}.parquet",
            compression=codec,
            data_page_version=["1.0", "2.0"][index % 2],
            use_dictionary=index % 3 != 0,
            row_group_size=5 if codec == "none" else None,
            write_page_checksum=True,
            write_statistics=False,
        )
    frame = pd.DataFrame(rows).astype({"kind": "category"})
    frame.to_parquet(FOLDER / "pandas.parquet")
    frame.to_feather(FOLDER / "pandas.feather", chunksize=7)
    datasets.Dataset.from_list(rows).save_to_disk(FOLDER / "saved", num_shards=2)


def save_types() -> None:
    """Each has a row of values, and then one of nulls."""
    values = {
        "text": ("a", pa.string()),
        "flag": (True, pa.bool_()),
        "small": (-8, pa.int8()),
        "large": (2**64 - 1, pa.uint64()),
        "half": (1.5, pa.float16()),
        "single": (0.65, pa.float32()),
        "whole": (3.0, pa.float64()),
        "nan": (float("nan"), pa.float64()),
        "price": (decimal.Decimal("12.50"), pa.decimal128(6, 2)),
        "day": (datetime.date(2024, 2, 29), pa.date32()),
        "instant": (datetime.datetime(2024, 2, 29, 12, 30, 5), pa.timestamp("ms", "UTC")),
        "time": (datetime.time(12, 30, 5), pa.time32("ms")),
        "span": (datetime.timedelta(seconds=90), pa.duration("s")),
        "bytes": (b"\xff\x00a", pa.binary()),
        "view": ("longer than twelve bytes", pa.string_view()),
        "numbers": ([1, None], pa.large_list(pa.int32())),
        "names": ([("en", "oak"), ("a.b", None)], pa.map_(pa.string(), pa.string())),
        "a.b": ("dotted", pa.string()),
        "json": ('{"deep": [1, 2.50]}', pa.json_()),
        "nothing": (None, pa.null()),
    }
    table = pa.table(
        {name: pa.array([value, "b" if name == "text" else None], kind) for name, (value, kind) in values.items()}
    )
    pq.write_table(table, FOLDER / "types.parquet", write_statistics=False)
    with pa.ipc.new_stream(FOLDER / "types.arrow", table.schema) as writer:
        writer.write_table(table)


def save_odd_files() -> None:
    # The second and third values make a character only together.
    pq.write_table(pa.table({"text": [b"good", b"cut \xc3", b"\xa9 cut", b"fine"]}), FOLDER / "binary.parquet")
    # One page of 40 MB, in a file of a few KB.
    pages = pa.table({"text": [f"{number} " + "a" * 40000 for number in range(1000)]})
    pq.write_table(pages, FOLDER / "page.parquet", compression="brotli", use_dictionary=False, data_page_size=1 << 30)


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    save_rows()
    save_types()
    save_odd_files()
