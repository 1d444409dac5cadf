#!/usr/bin/env python3
"""Streams Multi30k, and ten copies of it, through a tiny model in a [translate] job, and thirty through `eval`.

It needs GNU time. It exits with 1 unless memory stays flat, and the model waits for input under 1% of the time.
"""

import sys

from workbench import Workbench

MODEL = """
data.pairs = { source = "train.en", target = "train.de" }
vocab.size = 1000
batch.tokens = 512
model = { kind = "transformer", layers = 1, dim = 32, heads = 2, ffn = 64 }
optimizer = { rate = 5e-3, warmup = "100 steps" }
train.until = "600 steps"
"""


def peak_of(bench: Workbench, *arguments: str) -> float:
    """In MiB."""
    bench.call("/usr/bin/time", "-f", "%M", "-o", "peak", bench.program, *arguments)
    return int(bench.lines("peak")[0]) / 1024


def main() -> None:
    bench = Workbench(__doc__)
    model = bench.run("tiny", MODEL)
    peaks = []
    for copies in (1, 10):
        bench.write("sources", bench.lines("train.en") * copies)
        job = [
            'data.text.files = "sources"',
            f'translate = {{ from = "{model}", beam = 1 }}',
            'write.path = "out.tsv.zst"',
        ]
        bench.write("stream.toml", [*job, 'resources.memory = "64 MiB"'])
        peaks.append(peak_of(bench, "run", "stream.toml", "--restart"))
        profile = bench.json("runs/stream/profile.json")
        starved = next(node["starved"] for node in profile["nodes"] if node["kind"] == "translate")
        lines = len(bench.lines("sources"))
        bench.judge(
            f"{lines:,} lines in {profile['seconds']:.1f} s and {peaks[-1]:.0f} MiB; the model waits {starved:.2%}",
            starved < 0.01,
        )
    bench.judge("the memory is flat", peaks[1] < 1.25 * peaks[0])
    for side in ("en", "de"):
        bench.write(f"many.{side}", bench.lines(f"train.{side}") * 30)
    peak = peak_of(
        bench, "eval", model, "--source", "many.en", "--target", "many.de", "--no-decode", "--log-probs", "scores"
    )
    scored = len(bench.lines("scores"))
    bench.judge(f"eval scores {scored:,} pairs in {peak:.0f} MiB", scored == len(bench.lines("many.en")))
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
