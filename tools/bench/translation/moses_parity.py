#!/usr/bin/env python3
"""Compares flowtrain's Moses detokenizer with sacremoses, and exits with 1 unless every line is the same.

The texts are Multi30k as sacremoses tokenizes it, random runs of awkward tokens in several languages, and each
tokenized file named LANGUAGE.tok that the folder already holds, such as zh.tok.
"""

import random
import sys

from sacremoses import MosesDetokenizer, MosesTokenizer
from workbench import Workbench

AWKWARD = "a cats l' 's &apos;t ' \" „ “ ” ` `` '' ( ) [ &#93; { } $ € ¿ ¡ , . ... "
AWKWARD += "? ! : ; % \\ @-@ - 3 14 &amp; &amp;lt; 猫 在 。 ， 한국 é"


def compare(bench: Workbench, name: str, language: str, lines: list[str]) -> None:
    bench.write("tokens.tsv", [f"{line}\t{line}\t0-0" for line in lines])
    data = 'data.text = { files = "tokens.tsv", shuffle = "none" }'
    bench.write(
        "moses.toml", [data, f'modifier = [{{ kind = "tags", probability = 0, custom_detok_trg = "{language}" }}]']
    )
    ours = [line.split("\t")[1] for line in bench.flowtrain("feed", "moses.toml")]
    detokenizer = MosesDetokenizer(language)
    wrong = [(line, one) for line, one in zip(lines, ours, strict=True) if one != detokenizer.detokenize(line.split())]
    bench.judge(
        f"{name}, {language}: {len(lines) - len(wrong):,} of {len(lines):,} lines are the same {wrong[:1] or ''}",
        not wrong,
    )


def main() -> None:
    bench = Workbench(__doc__)
    for language in ("en", "de"):
        tokenizer = MosesTokenizer(language)
        lines = [
            tokenizer.tokenize(line, aggressive_dash_splits=True, return_str=True)
            for line in bench.lines(f"train.{language}")
        ]
        compare(bench, "Multi30k", language, [line for line in lines if line])
    for file in sorted(bench.folder.glob("*.tok")):
        compare(bench, file.name, file.stem, bench.lines(file.name))
    draw = random.Random(1)
    for language in ("en", "de", "zh", "fr", "it", "ko", "fi", "cs"):
        # sacremoses fails on a Czech apostrophe before a dash.
        tokens = [token for token in AWKWARD.split() if language != "cs" or token != "l'"]
        compare(bench, "random", language, [" ".join(draw.choices(tokens, k=draw.randint(1, 12))) for _ in range(5000)])
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
