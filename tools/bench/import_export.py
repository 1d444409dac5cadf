#!/usr/bin/env python3
"""Checks flowtrain's exports and imports against `transformers`, and prints the differences as tables.

exports    trains tiny language models of each shape and vocabulary, and loads their exports
imports    reads the named models, and tiny ones that `transformers` saves
fine-tune  trains the first named model for a few steps

It exits with 1 if ids, logits or losses differ by more than they may.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy
import tokenizers
import torch
import transformers
from huggingface_hub import snapshot_download

from runs import DEFAULT_PROGRAM, Run, read_text

TOLERANCE = 1e-4
LENGTH = 128
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
AWKWARD = [
    *"aAsStTdm  \t\r\n\x0b\x1c\x04\x7f\x85\xa0\xad\u2003\u2028\u3000\u200b\ufeff017٣½Ⅷé\u0301ſİß松ж😀'’.,!-_<>|",
    *("'re", "'LL", "'ve", " the", "ing", "2024", "\r\n", "<|im_start|>", "<0x41>", "<unk>", "<tag>", "<tag><b>"),
]
GPT2 = {"model.positions": "learned", "model.activation": "gelu"}
LLAMA = {"model.positions": "rotary", "model.activation": "swiglu", "model.norm_kind": "rms", "model.bias": False}
JOB = """
data.text.files = "train.txt"
valid.text.files = "valid.txt"
batch = { length = 128, sequences = 4 }
optimizer = { rate = 3e-3 }
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["exports", "imports", "fine-tune"])
    parser.add_argument("train", type=Path, help="text, plain or gzip")
    parser.add_argument("valid", type=Path)
    parser.add_argument("models", nargs="*", help="each a folder, or a name on the Hugging Face Hub")
    parser.add_argument("--lines", type=int, default=200, help="of VALID, for the losses")
    parser.add_argument("--steps", type=int, default=12, help="of the fine-tune")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    return parser.parse_args()


def awkward_texts(count: int) -> list[str]:
    generator = random.Random(1)
    return ["".join(generator.choices(AWKWARD, k=generator.randint(1, 30))) for _ in range(count)]


def filled_lines(path: Path) -> list[str]:
    return [line for line in read_text(path).split("\n") if line.strip()]


def model_folder(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name).resolve()
    return Path(snapshot_download(name, allow_patterns=["*.json", "model*.safetensors"], ignore_patterns=["*/*"]))


class Checks:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments = arguments
        self.folder = folder
        self.passed = True
        self.train = filled_lines(arguments.train)
        self.valid = filled_lines(arguments.valid)
        (folder / "train.txt").write_text("\n".join(self.train[:4000]) + "\n")
        (folder / "valid.txt").write_text("\n".join(self.valid[: arguments.lines]) + "\n")
        (folder / "job.toml").write_text(JOB)

    def flowtrain(self, *words: Any) -> bytes:
        return subprocess.run([self.arguments.program, *words], stdout=subprocess.PIPE, check=True).stdout

    def inspect(self, run: Path, what: str, texts: list[str]) -> bytes:
        command = [self.arguments.program.with_name("flowtrain-inspect"), run, what]
        return subprocess.run(command, input="\0".join(texts).encode(), stdout=subprocess.PIPE, check=True).stdout

    def ids(self, run: Path, texts: list[str]) -> list[list[int]]:
        return [[int(word) for word in line.split()] for line in self.inspect(run, "ids", texts).splitlines()]

    def same_ids(self, run: Path, tokenizer: Any, least: float = 1, for_awkward: Any = None) -> str:
        """As cells, for the held-out lines and for random awkward text, which may have a tokenizer of its own."""
        cells = []
        for texts, encode in (self.valid, tokenizer), (awkward_texts(20000), for_awkward or tokenizer):
            theirs = encode(texts, add_special_tokens=False, split_special_tokens=True).input_ids
            same = sum(left == right for left, right in zip(self.ids(run, texts), theirs, strict=True))
            self.passed &= same >= least * len(texts)
            cells.append(f"{same:,} of {len(texts):,}")
        return " | ".join(cells)

    def logits_apart(self, run: Path, model: Any, end: int) -> tuple[float, float]:
        """The largest difference, and the largest logit."""
        text = " ".join(self.valid)[: LENGTH - 8]
        theirs = model(torch.tensor([[end, *self.ids(run, [text])[0]]])).logits[0].numpy()
        ours = numpy.frombuffer(self.inspect(run, "logits", [text]), numpy.float32).reshape(theirs.shape)
        return float(abs(ours - theirs).max()), float(abs(theirs).max())

    def their_loss(self, model: Any, tokenizer: Any) -> float:
        """As the blocks layout scores it."""
        stream = []
        for ids in tokenizer(self.valid[: self.arguments.lines]).input_ids:
            stream += [*ids, tokenizer.eos_token_id]
        total = 0.0
        for start in range(0, len(stream) - 1, LENGTH):
            block = torch.tensor(stream[start : start + LENGTH + 1])
            total += torch.nn.functional.cross_entropy(model(block[None, :-1]).logits[0], block[1:], reduction="sum")
        return float(total) / (len(stream) - 1)

    def our_loss(self, run: Path) -> float:
        flags = "--files", self.folder / "valid.txt", "--set", f"batch.length={LENGTH}"
        scores = json.loads(self.flowtrain("eval", run, "--json", *flags))
        return float(scores["test"]["given"]["loss"])

    def save_llama3_tokenizer(self, folder: Path) -> Any:
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=True))
        cuts = tokenizers.pre_tokenizers
        tokenizer.pre_tokenizer = cuts.Sequence(
            [
                cuts.Split(tokenizers.Regex(LLAMA3_PATTERN), "isolated"),
                cuts.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
        tokenizer.decoder = tokenizers.decoders.ByteLevel()
        alphabet = cuts.ByteLevel.alphabet()
        trainer = tokenizers.trainers.BpeTrainer(vocab_size=3000, initial_alphabet=alphabet, show_progress=False)
        tokenizer.train_from_iterator(self.train[:2000] + awkward_texts(4000), trainer)
        tokenizer.add_special_tokens(["<|end_of_text|>", "<tag>"])
        tokenizer.add_tokens(["<tag><b>", "_<"])
        wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end_of_text|>")
        wrapped.save_pretrained(folder)
        return wrapped

    def learn_pieces(self, name: str, *flags: str) -> dict[str, Any]:
        command = ["spm_train", f"--input={self.folder / 'train.txt'}", f"--model_prefix={self.folder / name}"]
        subprocess.run([*command, "--vocab_size=1000", *flags], check=True, capture_output=True)
        return {"vocab.file": str(self.folder / f"{name}.model")}

    def exports(self) -> None:
        self.save_llama3_tokenizer(self.folder / "bpe")
        bpe = {"vocab.kind": "bpe", "vocab.file": str(self.folder / "bpe" / "tokenizer.json")}
        scaled = {"model.rotary_scaling.factor": 8, "model.rotary_scaling.original_length": 32}
        untied = {"model.tie_embeddings": False}
        pairs = self.learn_pieces("pairs", "--model_type=bpe", "--byte_fallback", "--normalization_rule_name=identity")
        cases: dict[str, dict[str, Any]] = {
            "GPT-2, bpe": GPT2 | bpe,
            "GPT-2, sentencepiece": GPT2 | {"vocab.size": 1000},
            "sinusoids, relu, no bias, word": {"model.bias": False, "vocab.kind": "word"},
            "Llama, kv_heads, bpe": LLAMA | bpe | {"model.kv_heads": 2},
            "Llama, scaled rotary, untied, char": LLAMA | scaled | untied | {"vocab.kind": "char"},
            "Mistral": LLAMA | bpe | {"model.sliding_window": LENGTH, "model.head_dim": 10},
            "Qwen2": LLAMA | bpe | {"model.qkv_bias": True, "model.kv_heads": 1},
            "Qwen3": LLAMA | bpe | {"model.qk_norm": True, "model.head_dim": 22},
            "Llama, bias, given BPE pieces": LLAMA | pairs | {"model.bias": True},
            "GPT-2, given unigram pieces with NFKC": GPT2 | self.learn_pieces("unigram", "--eos_id=-1"),
        }
        print("| Model | Same ids, held-out lines | Same ids, awkward text | Logits apart |\n|---|---|---|---|")
        for name, settings in cases.items():
            shape = {"model.kind": "transformer-lm", "model.layers": 2, "model.dim": 64, "model.heads": 4}
            run = Run(self.arguments.program, self.folder / "job.toml", self.folder / name, shape | settings)
            run.train_to(40)
            export = run.folder / "export"
            self.flowtrain("export", run.folder, "--to", "huggingface", export)
            model, tokenizer = load(export)
            if name == "Qwen2":  # The export's warning tells users to do this.
                tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(export)
            apart, _ = self.logits_apart(run.folder, model, tokenizer.eos_token_id)
            self.passed &= apart <= TOLERANCE and tokenizer("the").input_ids[0] == model.config.eos_token_id
            self.passed &= tokenizer.decode(tokenizer("of the").input_ids, skip_special_tokens=True) == "of the"
            least = 0.98 if "NFKC" in name else 1  # The libraries normalise otherwise around a combining mark.
            print(f"| {name} | {self.same_ids(run.folder, tokenizer, least)} | {apart:.1e} |", flush=True)

    def save_tiny_models(self) -> dict[str, Path]:
        rope = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0}
        rope |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
        folders = {}
        for name, precision in ("tiny Llama 3, bf16 shards", torch.bfloat16), ("tiny GPT-2, f16 shards", torch.float16):
            folder = folders[name] = self.folder / name
            end = self.save_llama3_tokenizer(folder).eos_token_id
            shape = {"vocab_size": 3072, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
            shape |= {"bos_token_id": end, "eos_token_id": end}
            if "Llama" in name:
                config = transformers.LlamaConfig(
                    intermediate_size=96, num_key_value_heads=2, rope_parameters=rope, initializer_range=0.2, **shape
                )
            else:
                config = transformers.GPT2Config(initializer_range=0.2, **shape)
            torch.manual_seed(1)
            model = transformers.AutoModelForCausalLM.from_config(config)
            model.to(precision).save_pretrained(folder, max_shard_size="200KB")
        return folders

    def imports(self) -> None:
        print("| Model | Same ids, held-out lines | Same ids, awkward text | Loss | Theirs | Logits apart | Largest |")
        print("|---|---|---|---|---|---|---|")
        named = {name: model_folder(name) for name in self.arguments.models}
        for name, folder in (named or self.save_tiny_models()).items():
            model, tokenizer = load(folder)
            ours, theirs = self.our_loss(folder), self.their_loss(model, tokenizer)
            apart, largest = self.logits_apart(folder, model, tokenizer.eos_token_id)
            self.passed &= abs(ours - theirs) <= TOLERANCE and apart <= TOLERANCE
            # The class that AutoTokenizer picks for SmolLM2 leaves out its file's Digits step.
            as_in_file = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
            ids = self.same_ids(folder, tokenizer, for_awkward=as_in_file)
            print(f"| {name} | {ids} | {ours:.6f} | {theirs:.6f} | {apart:.1e} | {largest:.0f} |", flush=True)

    def fine_tune(self) -> None:
        settings = {"model.from": str(model_folder(self.arguments.models[0])), "optimizer.rate": 1e-4}
        run = Run(self.arguments.program, self.folder / "job.toml", self.folder / "tuned", settings)
        run.train_to(self.arguments.steps)
        first, *_, last = (line for line in run.metrics() if line["event"] == "valid")
        self.flowtrain("export", run.folder, "--to", "huggingface", run.folder / "export")
        theirs = self.their_loss(*load(run.folder / "export"))
        self.passed &= last["loss"] < first["loss"] and abs(theirs - last["loss"]) <= TOLERANCE
        print(f"held-out loss: {first['loss']:.6f} at step {first['step']}, {last['loss']:.6f} at step {last['step']}")
        print(f"that of the export, by transformers: {theirs:.6f}")


def load(folder: Path) -> tuple[Any, Any]:
    model, notes = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    if notes["missing_keys"] or notes["mismatched_keys"]:
        raise RuntimeError(f"{folder} does not load whole: {notes}")
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def main() -> None:
    arguments = parse_arguments()
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(arguments, Path(folder))
        {"exports": checks.exports, "imports": checks.imports, "fine-tune": checks.fine_tune}[arguments.check]()
    sys.exit(0 if checks.passed else "flowtrain and transformers differ")


if __name__ == "__main__":
    main()
