#!/usr/bin/env python3
"""Compares flowtrain with Marian on tiny models that each has trained, and on one step of guided alignment.

It needs pymarian and sentencepiece. It exits with 1 unless 99% of the greedy lines are the same, and their
log-probabilities are within 1e-3.
"""

import json
import random
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import pymarian
import sentencepiece
from workbench import Workbench

LINES = 300
TINY = (
    "--type transformer --dim-emb 32 --transformer-dim-ffn 64 --transformer-heads 2 --enc-depth 2 --dec-depth 2 "
    "--cpu-threads 1 --mini-batch-words 500 --learn-rate 0.005 --lr-warmup 100 --after-batches 600 --seed 1 -w 256"
)
STUDENT = "--transformer-decoder-autoreg rnn --dec-cell ssru --transformer-ffn-activation relu"
THEIRS = {
    "att": "--tied-embeddings-all",
    "ssru": f"--tied-embeddings {STUDENT}",
}
JOB = """
data.pairs = { source = "train.en", target = "train.de" }
batch.tokens = 512
optimizer = { rate = 5e-3, warmup = "100 steps" }
train.until = "500 steps"
resources.threads = 1
"""
SIZES = "layers = 2, decoder_layers = 2, dim = 32, heads = 2, ffn = 64"
OURS = {
    "base": f'vocab.size = 1000\nmodel = {{ preset = "transformer-base", {SIZES} }}',
    "student": f'vocab.size = 1000\nmodel = {{ preset = "bergamot-tiny", {SIZES} }}',
    "untied": "vocab = { source.size = 900, target.size = 1000 }\n"
    f'model = {{ preset = "transformer-base", activation = "swish", tie_embeddings = false, {SIZES} }}',
    "tuned": 'model = { from = "ssru.npz", lora.rank = 4 }',
    "tuned-list": 'model.from = "opus"',
}


def learn_pieces(bench: Workbench, name: str, files: str) -> sentencepiece.SentencePieceProcessor:
    if not (bench.folder / name).exists():
        paths = ",".join(str(bench.folder / file) for file in files.split())
        with (bench.folder / name).open("wb") as out:
            sentencepiece.SentencePieceTrainer.train(
                input=paths, model_writer=out, vocab_size=1000, eos_id=0, unk_id=1, bos_id=-1, minloglevel=2
            )
    return sentencepiece.SentencePieceProcessor(model_file=str(bench.folder / name))


def train_in_marian(bench: Workbench, model: str, flags: str) -> None:
    if not (bench.folder / model).exists():
        bench.call("pymarian", "--model", model, *TINY.split(), *flags.split())


def train_as_opus(bench: Workbench) -> Callable[[str], str]:
    """Trains on text that two SentencePiece models have split, with a vocab.yml. Returns what splits a source."""
    (bench.folder / "opus").mkdir(exist_ok=True)
    source, target = (
        learn_pieces(bench, "opus/source.spm", "train.en"),
        learn_pieces(bench, "opus/target.spm", "train.de"),
    )
    pieces = {"</s>": 0, "<unk>": 1}
    for side, model in (("en", source), ("de", target)):
        lines = model.encode(bench.lines(f"train.{side}"), out_type=str)
        bench.write(f"pieces.{side}", [" ".join(line) for line in lines])
        for piece in (piece for line in lines for piece in line):
            pieces.setdefault(piece, len(pieces))
    bench.write(
        "opus/opus.vocab.yml", [f"{json.dumps(piece, ensure_ascii=False)}: {id_}" for piece, id_ in pieces.items()]
    )
    train_in_marian(
        bench,
        "opus/model.npz",
        "-t pieces.en pieces.de -v opus/opus.vocab.yml opus/opus.vocab.yml --tied-embeddings-all",
    )
    return lambda line: " ".join(source.encode(line, out_type=str))


def compare(bench: Workbench, name: str, run: str, flags: str, split: Callable[[str], str] | None = None) -> None:
    sources = bench.lines("test2016.en")[:LINES]
    ours = bench.flowtrain("translate", run, "--beam", "1", "--n-best", "--alignment", lines=sources)
    options = (
        "--cpu-threads 1 -b 1 --mini-batch 1 --maxi-batch 1 --n-best --alignment --quiet -w 128 --max-length-factor 8"
    )
    theirs = pymarian.Translator(f"{flags} {options}").translate([split(line) if split else line for line in sources])
    same, links, worst, endless = 0, 0, 0.0, 0
    for one, other in zip(ours, theirs, strict=True):
        (_, text, alignment, score, _), (_, their_text, their_alignment, their_score, _) = (
            one.split(" ||| "),
            other.split(" ||| "),
        )
        their_text = their_text.replace(" ", "").replace("▁", " ").strip() if split else their_text
        # A model that repeats itself stops at each program's own limit.
        if (
            len(alignment.split()) > 48
            and len(alignment.split()) != len(their_alignment.split())
            and (their_text.startswith(text) or text.startswith(their_text))
        ):
            endless += 1
        elif text == their_text:
            same += 1
            links += set(alignment.split()) == set(their_alignment.split())
            worst = max(worst, abs(float(score.split()[1]) - float(their_score.split()[1])))
    bench.judge(
        f"{name}: {same} of {LINES} lines are the same, and {endless} more up to a length limit; "
        f"{links} have the same links; scores within {worst:.1e}",
        same + endless >= 0.99 * LINES and same > LINES / 2 and worst <= 1e-3,
    )


def compare_guided_step(bench: Workbench, model: str, pieces: sentencepiece.SentencePieceProcessor) -> None:
    """Marian divides the sum by another count than flowtrain does, so the sums are compared."""
    sources, targets = bench.lines("train.en")[:40], bench.lines("train.de")[:40]
    draw = random.Random(1)
    links = []
    for source, target in zip(pieces.encode(sources), pieces.encode(targets), strict=True):
        pairs = {(draw.randrange(len(source)), draw.randrange(len(target))) for _ in target}
        links.append(" ".join(f"{left}-{right}" for left, right in sorted(pairs)))
    for name, lines in (("step.en", sources), ("step.de", targets), ("step.links", links)):
        bench.write(name, lines)
    sums = []
    for weight in (0, 0.5):
        shutil.rmtree(bench.folder / "runs/step", ignore_errors=True)
        guided = f', guided_alignment = {weight}, links = "tokens"' if weight else ""
        run = bench.run(
            "step",
            'data.pairs = { source = "step.en", target = "step.de", alignment = "step.links" }\n'
            f'model = {{ from = "{model}", dropout = 0 }}\n'
            f'train = {{ until = "1 step", log_every = "1 step"{guided} }}',
        )
        ours = json.loads(bench.lines(f"{run}/metrics.jsonl")[0])["loss"] * bench.json(f"{run}/report.json")["tokens"]
        for old in bench.folder.glob("step.npz*"):
            old.unlink()
        shutil.copy(bench.folder / model, bench.folder / "step.npz")
        flags = "--model step.npz -t step.en step.de -v v.spm v.spm --cpu-threads 1 --mini-batch 40"
        flags += " --after-batches 1 -w 256 --disp-freq 1 --cost-type ce-sum --disp-label-counts"
        flags += f" --guided-alignment step.links --guided-alignment-weight {weight}" if weight else ""
        cost = re.findall(r"Cost ([\d.]+) \* ([\d,.]+)", bench.call("pymarian", *flags.split()).stderr)[0]
        sums.append((ours, float(cost[0]) * float(cost[1].replace(",", ""))))
    bench.judge(
        f"{model}: a step's summed loss, ours and Marian's: {sums[0][0]:.2f} and {sums[0][1]:.2f}; "
        f"guided, {sums[1][0]:.2f} and {sums[1][1]:.2f}",
        all(abs(ours / theirs - 1) < 1e-3 for ours, theirs in sums),
    )


def main() -> None:
    bench = Workbench(__doc__)
    pieces = learn_pieces(bench, "v.spm", "train.en train.de")
    vocabulary = bench.folder / "v.spm"
    for name, flags in THEIRS.items():
        train_in_marian(bench, f"{name}.npz", f"-t train.en train.de -v v.spm v.spm {flags}")
        compare(bench, f"Marian's {name}", f"{name}.npz", f"-m {bench.folder / name}.npz -v {vocabulary} {vocabulary}")
    split = train_as_opus(bench)
    listed = Path(bench.folder, "opus/opus.vocab.yml")
    compare(
        bench, "Marian's, with a vocab.yml", "opus", f"-m {bench.folder}/opus/model.npz -v {listed} {listed}", split
    )
    for name, tables in OURS.items():
        run = bench.run(name, JOB + tables)
        compare(
            bench,
            f"our {name}",
            run,
            f"-c {bench.export(run, 'marian')}/decoder.yml",
            split if name == "tuned-list" else None,
        )
    pre = "--transformer-preprocess n --transformer-postprocess da --transformer-postprocess-top n"
    train_in_marian(bench, "pre.npz", f"-t train.en train.de -v v.spm v.spm {pre}")
    for model in ("att.npz", "ssru.npz", "pre.npz"):
        compare_guided_step(bench, model, pieces)
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
