#!/usr/bin/env python3
"""Makes the tiny translation models beside this file, each with what Marian or transformers gave for it.

It needs pymarian, transformers, torch and sentencepiece. Each model has learned a little of reversing words.
"""

import contextlib
import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pymarian
import sentencepiece
import torch
import transformers

HERE = Path(__file__).resolve().parent
WORDS = "red green blue small large old new fast slow cat dog bird fish tree house river stone".split()
DRAW = random.Random(1)
SOURCES = [" ".join(DRAW.choices(WORDS, k=DRAW.randint(1, 4))) for _ in range(4000)]
TARGETS = [" ".join(reversed(source.upper().split())) for source in SOURCES]
SHOWN = 12


def learn(path: Path, lines: list[str], **options: Any) -> list[str]:
    """The model has one rule of normalization, since the usual ones would be most of its bytes."""
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work), path.open("wb") as out:
        Path("rules.tsv").write_text("FB01\t66 69\n")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=out,
            vocab_size=70,
            hard_vocab_limit=False,
            normalization_rule_tsv="rules.tsv",
            minloglevel=2,
            **options,
        )
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return [model.id_to_piece(id_) for id_ in range(3, len(model))]


def expect(folder: Path, sources: list[str], outputs: list[str], scores: list[float], **more: Any) -> None:
    content = {"sources": sources, "outputs": outputs, "log_probabilities": scores, **more}
    (folder / "expected.json").write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def make_marian(folder: Path, work: Path, flags: str) -> None:
    learn(folder / "vocab.spm", SOURCES + TARGETS, eos_id=0, unk_id=1, bos_id=-1)
    shutil.copy(folder / "vocab.spm", work)
    (work / "source").write_text("\n".join(SOURCES) + "\n")
    (work / "target").write_text("\n".join(TARGETS) + "\n")
    flags += (
        " --type transformer --dim-emb 16 --transformer-dim-ffn 24 --transformer-heads 2 --enc-depth 1 --dec-depth 2"
    )
    flags += " -t source target -v vocab.spm vocab.spm --cpu-threads 1 --mini-batch 32"
    flags += " --learn-rate 0.01 --after 600u --seed 1 -w 64"
    subprocess.run(["pymarian", "--quiet", *flags.split()], cwd=work, check=True)
    shutil.copy(work / "model.npz", folder)
    vocabulary = folder / "vocab.spm"
    options = (
        f"-m {folder}/model.npz -v {vocabulary} {vocabulary} --cpu-threads 1 -b 1 --n-best --alignment --quiet -w 64"
    )
    parts = [
        line.split(" ||| ")
        for line in pymarian.Translator(f"{options} --max-length-factor 9").translate(SOURCES[:SHOWN])
    ]
    scores = [float(part[3].split()[1]) for part in parts]
    expect(folder, SOURCES[:SHOWN], [part[1] for part in parts], scores, alignments=[part[2] for part in parts])


def write_list(path: Path, pieces: list[str]) -> int:
    table = {piece: id_ for id_, piece in enumerate(dict.fromkeys(pieces))}
    path.write_text(json.dumps(table))
    return len(table)


def make_transformers(folder: Path, work: Path) -> None:
    shape = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "max_position_embeddings": 64, "dropout": 0.0}
    for side in ("encoder", "decoder"):
        shape |= {f"{side}_attention_heads": 2, f"{side}_ffn_dim": 24, f"{side}_layerdrop": 0.0}
    if folder.name == "opus-mt":
        pieces = learn(work / "source.spm", SOURCES) + learn(work / "target.spm", TARGETS)
        size = write_list(work / "vocab.json", ["</s>", "<unk>", *sorted(pieces), ">>de<<", "<pad>"])
        tokenizer = transformers.MarianTokenizer(
            *(str(work / name) for name in ("source.spm", "target.spm", "vocab.json"))
        )
        ids = {
            "pad_token_id": size - 1,
            "decoder_start_token_id": size - 1,
            "eos_token_id": 0,
            "forced_eos_token_id": None,
        }
        model = transformers.MarianMTModel(
            transformers.MarianConfig(
                vocab_size=size, activation_function="swish", scale_embedding=True, **ids, **shape
            )
        )
        model.final_logits_bias.normal_()
        model.generation_config.bad_words_ids = [[size - 1]]
        prefixes = [">>de<<", ""]
    else:
        pieces = learn(work / "sentencepiece.bpe.model", SOURCES + TARGETS, model_type="bpe")
        if folder.name == "nllb":
            prefixes = ["eng_Latn", "deu_Latn"]
            tokenizer = transformers.NllbTokenizer.from_pretrained(work, extra_special_tokens=prefixes)
            tokenizer.src_lang, tokenizer.tgt_lang = prefixes
            size = len(tokenizer) + 2
        else:
            prefixes = ["__en__", "__de__"]
            size = write_list(work / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces)]) + 108
            tokenizer = transformers.M2M100Tokenizer(
                str(work / "vocab.json"), str(work / "sentencepiece.bpe.model"), "en", "de"
            )
        model = transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(vocab_size=size, **shape))
    tag = "" if prefixes[1] else prefixes[0] + " "
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for step in range(400):
        rows = slice(step % 125 * 32, step % 125 * 32 + 32)
        batch = tokenizer(
            [tag + line for line in SOURCES[rows]], text_target=TARGETS[rows], padding=True, return_tensors="pt"
        )
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    model.eval().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    sources, outputs, scores = [], [], []
    for source in [*SOURCES[: SHOWN - 1], "old  ﬁsh ?"]:
        first = tokenizer.convert_tokens_to_ids(prefixes[1]) if prefixes[1] else None
        batch = tokenizer(tag + source, return_tensors="pt")
        found = model.generate(**batch, num_beams=1, max_length=40, forced_bos_token_id=first)
        if found[0, -1] != tokenizer.eos_token_id:
            continue
        sources.append(source)
        each = (
            model(**batch, decoder_input_ids=found[:, :-1])
            .logits.log_softmax(2)[0]
            .gather(1, found[0, 1:, None])
            .detach()
        )
        skipped = int(first is not None)
        outputs.append(tokenizer.decode(found[0, 1 + skipped :], skip_special_tokens=True))
        scores.append(float(each[skipped:].sum()))
    expect(folder, sources, outputs, scores, source_prefix=prefixes[0], target_prefix=prefixes[1])


def main() -> None:
    torch.manual_seed(1)
    torch.set_num_threads(1)
    student = "--tied-embeddings --transformer-decoder-autoreg rnn --dec-cell ssru --transformer-ffn-activation relu"
    marian = {"marian-attention": "--tied-embeddings-all", "marian-ssru": student}
    for name in (*marian, "opus-mt", "m2m-100", "nllb"):
        shutil.rmtree(HERE / name, ignore_errors=True)
        (HERE / name).mkdir()
        with tempfile.TemporaryDirectory() as work:
            if name in marian:
                make_marian(HERE / name, Path(work), marian[name])
            else:
                make_transformers(HERE / name, Path(work))


if __name__ == "__main__":
    main()
