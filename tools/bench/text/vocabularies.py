#!/usr/bin/env python3
"""Checks flowtrain's ids against the `tokenizers` library's and llama.cpp's, on the vocabularies of public models.

FOLDER is llama.cpp's models/, which has those vocabularies as GGUF files. Each is saved as `transformers` saves a
tokenizer, beside a tiny random model. It exits with 1 if any text gets other ids.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import tokenizers
import transformers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import normalizers, pre_tokenizers

sys.path.append(str(Path(__file__).resolve().parents[1]))
from import_export import LLAMA3_PATTERN, awkward_texts, filled_lines
from runs import DEFAULT_PROGRAM

TEKKEN_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?"
    r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
CONTROL, USER_DEFINED = 3, 4


def read_vocabulary(file: Path) -> dict[str, Any]:
    fields = gguf.GGUFReader(file).fields
    return {key.split(".")[-1]: field.contents() for key, field in fields.items() if key.startswith("tokenizer.ggml")}


def save_bytes(table: dict[str, Any], folder: Path, pattern: str, nfc: bool) -> None:
    typed = list(zip(table["tokens"], table["token_type"], strict=True))
    words = {token: i for i, (token, kind) in enumerate(typed) if kind == 1}
    merges = [tuple(merge.split(" ")) for merge in table["merges"]]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(words, merges, ignore_merges=not nfc))
    tokenizer.normalizer = normalizers.NFC() if nfc else None
    level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated"), level]
    )
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens([token for token, kind in typed if kind in (CONTROL, USER_DEFINED)])
    names = {f"{role}_token": table["tokens"][table[f"{role}_token_id"]] for role in ("bos", "eos")}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, add_bos_token=not nfc, **names).save_pretrained(
        folder
    )


def save_pieces(table: dict[str, Any], folder: Path, legacy: bool) -> None:
    """As Llama 2 was published, and with two added tokens as its chat models have them."""
    model = sentencepiece_model_pb2.ModelProto()
    for piece, score, kind in zip(table["tokens"], table["scores"], table["token_type"], strict=True):
        model.pieces.add(piece=piece, score=score, type=kind)
    model.trainer_spec.model_type, model.trainer_spec.byte_fallback = 2, True
    model.normalizer_spec.name, model.normalizer_spec.remove_extra_whitespaces = "identity", False
    folder.mkdir()
    (folder / "tokenizer.model").write_bytes(model.SerializeToString())
    added = {0: "<unk>", 1: "<s>", 2: "</s>", 32000: "<|im_start|>", 32001: "<tag>"}
    decoder = {i: {"content": text, "special": text != "<tag>", "normalized": False} for i, text in added.items()}
    config = {
        "tokenizer_class": "LlamaTokenizer",
        "add_bos_token": True,
        "legacy": legacy,
        "added_tokens_decoder": decoder,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"bos_token": "<s>", "eos_token": "</s>"}))
    # The published tokenizer.json has its merges in the order of the scores. Without one, `transformers` goes by ids.
    saved = json.loads(transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer.to_str())
    scores = dict(zip(table["tokens"], table["scores"], strict=True))
    saved["model"]["merges"].sort(key=lambda merge: -scores["".join(merge)])
    (folder / "tokenizer.json").write_text(json.dumps(saved))


def save_tokenizers(models: Path, folder: Path) -> dict[str, Path]:
    llama2, llama3, qwen = (
        read_vocabulary(models / f"ggml-vocab-{name}.gguf") for name in ("llama-spm", "llama-bpe", "qwen2")
    )
    names = ["Llama 2, as published", "Llama 2, legacy", "Llama 2, saved again", "Llama 3", "Qwen", "Mistral's pattern"]
    folders = [folder / str(index) for index in range(len(names))]
    save_pieces(llama2, folders[0], legacy=False)
    save_pieces(llama2, folders[1], legacy=True)
    transformers.AutoTokenizer.from_pretrained(folders[0]).save_pretrained(folders[2])
    save_bytes(llama3, folders[3], LLAMA3_PATTERN, nfc=False)
    save_bytes(qwen, folders[4], LLAMA3_PATTERN.replace("{1,3}", ""), nfc=True)
    save_bytes(llama3, folders[5], TEKKEN_PATTERN, nfc=False)
    return dict(zip(names, folders, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", type=Path, help="plain or gzip")
    parser.add_argument("--llama-tokenize", help="that program of llama.cpp, to compare the ids of a GGUF export too")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    lines = filled_lines(arguments.text)
    awkward = awkward_texts(20000)
    texts = [
        *lines,
        *awkward,
        *(f"{text}</s>{text}<|eot_id|> <s>    {text}" for text in awkward[:2000]),
        " ".join(lines),
    ]
    passed = True
    with tempfile.TemporaryDirectory() as temporary:
        for name, folder in save_tokenizers(arguments.folder, Path(temporary)).items():
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
            config = transformers.LlamaConfig(
                vocab_size=len(tokenizer) + 3, eos_token_id=tokenizer.eos_token_id, **shape
            )
            transformers.LlamaForCausalLM(config).save_pretrained(folder)
            command = [arguments.program.with_name("flowtrain-inspect"), folder, "specials"]
            output = subprocess.run(command, input="\0".join(texts).encode(), stdout=subprocess.PIPE, check=True).stdout
            ours = [[int(word) for word in line.split()] for line in output.splitlines()]
            different = [
                text for text, left, right in zip(texts, ours, tokenizer(texts).input_ids, strict=True) if left != right
            ]
            passed &= not different
            print(
                f"{name}: {len(texts) - len(different):,} of {len(texts):,}",
                sorted(different, key=len)[:5] or "",
                flush=True,
            )
            if arguments.llama_tokenize:
                subprocess.run(
                    [arguments.program, "export", folder, "--to", "gguf", folder / "gguf"],
                    capture_output=True,
                    check=True,
                )
                command = [
                    arguments.llama_tokenize,
                    "-m",
                    folder / "gguf" / "model.gguf",
                    "--stdin",
                    "--ids",
                    "--no-escape",
                ]
                same = (
                    json.loads(
                        subprocess.run(command, input=texts[-1].encode(), capture_output=True, check=True).stdout
                    )
                    == ours[-1]
                )
                passed &= same
                print(f"  llama.cpp gives {'the same' if same else 'OTHER'} {len(ours[-1]):,} ids for the whole text")
    sys.exit(0 if passed else "flowtrain and the other tool differ")


if __name__ == "__main__":
    main()
