#!/usr/bin/env python3
"""Adds a column of links to a TSV of pairs, with eflomal. Usage: align.py PAIRS ALIGNED"""

import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    pairs = [line.split("\t") for line in Path(sys.argv[1]).read_text().removesuffix("\n").split("\n")]
    with tempfile.TemporaryDirectory() as folder:
        source, target, links = (Path(folder, name) for name in ("source", "target", "links"))
        for column, path in enumerate((source, target)):
            path.write_text("".join(pair[column].lower() + "\n" for pair in pairs))
        subprocess.run(["eflomal-align", "-s", source, "-t", target, "-f", links, "--n-samplers", "1"], check=True)
        lines = zip(pairs, links.read_text().splitlines(), strict=True)
    Path(sys.argv[2]).write_text("".join("\t".join([*pair, line]) + "\n" for pair, line in lines))


if __name__ == "__main__":
    main()
