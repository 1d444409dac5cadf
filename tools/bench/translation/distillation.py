#!/usr/bin/env python3
"""Runs the plan in jobs/distillation/ on Multi30k, and scores its models on the 2016 test set.

It needs eflomal, ctranslate2, sentencepiece and sacrebleu, and a processor with bf16 products. It exits with 1 unless
the student has at most a quarter of the teacher's parameters, is within 1.8 BLEU of it and beats its baseline, and
its int8 export loses under 0.5 BLEU.
"""

import re
import shutil
import sys
from pathlib import Path

import ctranslate2
import sacrebleu
import sentencepiece
from workbench import Workbench


def parameters_of(bench: Workbench, run: str) -> int:
    return int(
        re.findall(r"model: ([\d,]+) parameters", "\n".join(bench.lines(f"runs/{run}/train.log")))[0].replace(",", "")
    )


def agreement_of(bench: Workbench, run: str) -> float:
    """The F1 of a model's links against the aligner's, on the training pairs whose target it repeats."""
    pairs = [line.split("\t") for line in bench.lines("work/aligned.tsv")[:3000]]
    outputs = bench.flowtrain("translate", f"runs/{run}", "--word-alignment", lines=[pair[0] for pair in pairs])
    shared, both = 0, 0
    for (_, target, given), output in zip(pairs, outputs, strict=True):
        text, links = output.split(" ||| ")
        if text == target:
            shared += len(set(links.split()) & set(given.split()))
            both += len(links.split()) + len(given.split())
    return 2 * shared / both


def main() -> None:
    bench = Workbench(__doc__)
    shutil.copytree(Path(__file__).parents[1] / "jobs" / "distillation", bench.folder, dirs_exist_ok=True)
    if not (bench.folder / "data").exists():
        (bench.folder / "data").symlink_to(bench.corpus)
    print("\n".join(bench.flowtrain("run", "plan.toml")[-12:]))
    sources, references = bench.lines("test2016.en"), [bench.lines("test2016.de")]
    bleu = {}
    for run in ("teacher", "student", "baseline"):
        bleu[run] = sacrebleu.corpus_bleu(bench.flowtrain("translate", f"runs/{run}", lines=sources), references).score
        print(f"{run}: {parameters_of(bench, run):,} parameters, BLEU {bleu[run]:.2f}")
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(bench.folder / "model/source.spm"))
    translator = ctranslate2.Translator(str(bench.folder / "model"))
    for name, shortlist in (("int8", False), ("int8 with the shortlist", True)):
        results = translator.translate_batch(
            pieces.encode(sources, out_type=str), beam_size=4, max_batch_size=16, use_vmap=shortlist
        )
        bleu[name] = sacrebleu.corpus_bleu(
            [pieces.decode(result.hypotheses[0]) for result in results], references
        ).score
        print(f"{name}, in CTranslate2 as {translator.compute_type}: BLEU {bleu[name]:.2f}")
    guided, unguided = agreement_of(bench, "student"), agreement_of(bench, "baseline")
    bench.judge(f"the links' F1 is {guided:.2f} when guided, and {unguided:.2f} when not", guided > unguided + 0.1)
    bench.judge("the student is small", 4 * parameters_of(bench, "student") <= parameters_of(bench, "teacher"))
    bench.judge("the student is near its teacher", bleu["student"] >= bleu["teacher"] - 1.8)
    bench.judge("the student beats its baseline", bleu["student"] > bleu["baseline"])
    bench.judge("int8 loses little", bleu["int8"] > bleu["student"] - 0.5)
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
