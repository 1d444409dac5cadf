#!/usr/bin/env python3
"""Compares flowtrain with transformers and CTranslate2 on tiny translation models, in both directions.

Each architecture begins as a random model with its own tokenizer. flowtrain fine-tunes it, whole and with LoRA, and
transformers loads the exports. It exits with 1 unless 99% of the greedy lines are the same, and the log-probabilities
of the references are within 1e-3.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ctranslate2
import peft
import sentencepiece
import torch
import transformers
from workbench import Workbench

LINES = 200
LONGEST = 30
ODD = [("  Two  spaces, a ﬁ ligature and 猫 ½ ", "Größe\u00a0１２ … 🙂"), ("Ärger über ß", "The other side's words")]
SHAPE = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "max_position_embeddings": 128, "init_std": 0.2}
SHAPE |= {
    f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in (("attention_heads", 2), ("ffn_dim", 64))
}
JOB = """
batch.tokens = 512
optimizer = { rate = 5e-3, warmup = "50 steps" }
train.until = "300 steps"
resources.threads = 1
[data.pairs]
source = "train.en"
target = "train.de"
"""
OWN = 'model = { kind = "transformer", norm = "post", layers = 2, dim = 32, heads = 2, ffn = 64, '


@dataclass
class Languages:
    """The prefixes that flowtrain takes, and the tokenizer's arguments that stand for them."""

    source: str = ""
    target: str = ""
    codes: tuple[str, str] | None = None


def learn_pieces(bench: Workbench, path: Path, files: str, kind: str) -> list[str]:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as out:
        paths = ",".join(str(bench.folder / file) for file in files.split())
        sentencepiece.SentencePieceTrainer.train(
            input=paths, model_writer=out, vocab_size=600, model_type=kind, minloglevel=2
        )
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return [model.id_to_piece(id_) for id_ in range(3, len(model))]


def write_list(path: Path, pieces: list[str]) -> int:
    table = {piece: id_ for id_, piece in enumerate(dict.fromkeys(pieces))}
    path.write_text(json.dumps(table))
    return len(table)


def make_opus(bench: Workbench, folder: Path) -> None:
    parts = bench.folder / "parts"
    pieces = learn_pieces(bench, parts / "source.spm", "valid.en", "unigram") + learn_pieces(
        bench, parts / "target.spm", "valid.de", "unigram"
    )
    size = write_list(parts / "vocab.json", ["</s>", "<unk>", *sorted(pieces), ">>de<<", "<pad>"])
    transformers.MarianTokenizer(
        *(str(parts / name) for name in ("source.spm", "target.spm", "vocab.json"))
    ).save_pretrained(folder)
    config = transformers.MarianConfig(
        vocab_size=size,
        pad_token_id=size - 1,
        decoder_start_token_id=size - 1,
        eos_token_id=0,
        forced_eos_token_id=None,
        activation_function="swish",
        scale_embedding=True,
        **SHAPE,
    )
    model = transformers.MarianMTModel(config)
    model.final_logits_bias.normal_()
    model.generation_config.bad_words_ids = [[size - 1]]
    model.save_pretrained(folder)


def make_m2m(bench: Workbench, folder: Path, nllb: bool) -> None:
    parts = bench.folder / f"parts-{folder.name}"
    pieces = learn_pieces(bench, parts / "sentencepiece.bpe.model", "valid.en valid.de", "bpe")
    if nllb:
        tokenizer = transformers.NllbTokenizer.from_pretrained(parts, extra_special_tokens=["eng_Latn", "deu_Latn"])
        size = len(tokenizer) + 2
    else:
        size = write_list(parts / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces)]) + 108
        tokenizer = transformers.M2M100Tokenizer(str(parts / "vocab.json"), str(parts / "sentencepiece.bpe.model"))
        tokenizer.add_special_tokens({"extra_special_tokens": list(tokenizer.lang_token_to_id)})  # As published.
    tokenizer.save_pretrained(folder)
    transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(vocab_size=size, **SHAPE)).save_pretrained(
        folder
    )


def compare(bench: Workbench, name: str, run: str, folder: Path, languages: Languages, model: Any = None) -> None:
    pairs = [*zip(bench.lines("test2016.en"), bench.lines("test2016.de"), strict=True)][: LINES - len(ODD)] + ODD
    sources, targets = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    bench.write("given.en", sources)
    bench.write("given.de", targets)
    prefixes = [
        (side, prefix) for side, prefix in (("source", languages.source), ("target", languages.target)) if prefix
    ]
    sets = [f"--set=test.given.{side}_prefix={json.dumps(prefix)}" for side, prefix in prefixes]
    bench.flowtrain(
        "eval", run, "--source", "given.en", "--target", "given.de", "--no-decode", "--log-probs", "given.scores", *sets
    )
    flags = [f"--{side}-prefix={prefix}" for side, prefix in prefixes]
    ours = bench.flowtrain("translate", run, "--beam", "1", "--max-tokens", str(LONGEST), *flags, lines=sources)

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = (model or transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)).eval()
    if languages.codes:
        tokenizer.src_lang, tokenizer.tgt_lang = languages.codes
    elif languages.source:
        sources = [languages.source + source for source in sources]
    batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    labels = batch.pop("labels")
    first = int(labels[0, 0]) if languages.codes else None
    labels[labels == tokenizer.pad_token_id] = -100
    with torch.no_grad():
        logits = model(**batch, labels=labels).logits
        found = model.generate(
            **batch,
            num_beams=1,
            max_length=1 + LONGEST + (first is not None),
            forced_bos_token_id=first,
            suppress_tokens=[tokenizer.unk_token_id],
        )
    theirs = -torch.nn.functional.cross_entropy(logits.double().transpose(1, 2), labels, reduction="none").sum(1)
    worst = max(
        abs(float(score) - float(other)) for score, other in zip(bench.lines("given.scores"), theirs, strict=True)
    )
    texts = tokenizer.batch_decode(found[:, 1 + (first is not None) :], skip_special_tokens=True)
    same = sum(one.split() == other.split() for one, other in zip(ours, texts, strict=True))
    bench.judge(
        f"{name}: {same} of {LINES} lines are the same; scores within {worst:.1e}",
        same >= 0.99 * LINES and worst <= 1e-3,
    )
    if not run.startswith("runs/") or name.startswith("our"):
        return

    translator = ctranslate2.Translator(str(bench.export(run, "ctranslate2")))
    tokens = [tokenizer.convert_ids_to_tokens(tokenizer.encode(source)) for source in sources]
    begin = [[languages.target]] * LINES if languages.target else None
    results = translator.translate_batch(
        tokens, begin, beam_size=1, max_decoding_length=LONGEST + bool(begin), disable_unk=True
    )
    texts = [
        tokenizer.decode(tokenizer.convert_tokens_to_ids(each.hypotheses[0][bool(begin) :]), skip_special_tokens=True)
        for each in results
    ]
    same = sum(one.split() == other.split() for one, other in zip(ours, texts, strict=True))
    bench.judge(f"{name}, in CTranslate2: {same} of {LINES} lines are the same", same >= 0.99 * LINES)


def main() -> None:
    bench = Workbench(__doc__)
    torch.manual_seed(1)
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    origins = {
        "opus": Languages(">>de<<"),
        "m2m": Languages("__en__", "__de__", ("en", "de")),
        "nllb": Languages("eng_Latn", "deu_Latn", ("eng_Latn", "deu_Latn")),
    }
    for name, languages in origins.items():
        folder = bench.folder / name
        if not folder.exists():
            make_opus(bench, folder) if name == "opus" else make_m2m(bench, folder, name == "nllb")
        compare(bench, f"{name}, at random", name, folder, languages)
        data = JOB + "".join(
            f'{side}_prefix = "{prefix}"\n'
            for side, prefix in (("source", languages.source), ("target", languages.target))
            if prefix
        )
        run = bench.run(f"{name}-tuned", f'model.from = "{name}"{data}')
        tuned = bench.export(run, "huggingface")
        compare(bench, f"{name}, fine-tuned", run, tuned, languages)
        run = bench.run(
            f"{name}-lora", f'model = {{ from = "{tuned}", lora.rank = 4 }}{data.replace("300 steps", "50 steps")}'
        )
        adapted = peft.PeftModel.from_pretrained(
            transformers.AutoModelForSeq2SeqLM.from_pretrained(tuned), adapter := bench.export(run, "peft")
        )
        compare(bench, f"{name}, with LoRA in peft", str(adapter), adapter, languages, adapted)
    for name, tables in {
        "shared": "vocab.size = 800\n" + OWN + 'activation = "gelu" }',
        "separate": "vocab = { source.size = 700, target.size = 800 }\n"
        + OWN
        + 'tie_embeddings = false, decoder_start = "zero" }',
        "positions": "vocab.size = 800\n" + OWN + 'sinusoids = "marian", bias = false }',
    }.items():
        run = bench.run(name, tables + JOB)
        exported = bench.export(run, "huggingface")
        compare(bench, f"our {name}", run, exported, Languages())
        compare(bench, f"our {name}, read again", str(exported), exported, Languages())
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
