#!/usr/bin/env python3
"""Checks the fine-tuning of a public chat model against `transformers`, peft and llama.cpp.

answers   greedy answers to 20 prompts
training  the loss on chats, three steps of whole and of LoRA training, and the exports of both
serving   the GGUF in llama.cpp, and with --converter the Hugging Face export in its converter
memory    the peak of a LoRA run on the CPU, beside the figure of `flowtrain check`

It exits with 1 if the two sides differ by more than they may.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from huggingface_hub import snapshot_download

from import_export import awkward_texts
from runs import DEFAULT_PROGRAM, Run, as_flags
from shapes import SHAPES, write_model

TOLERANCE = 1e-3
NEW_TOKENS = 40
RATE = 1e-4
TOPICS = [
    "the moon",
    "a violin",
    "Python's lists",
    "rain",
    "the number 12",
    "érable syrup",
    "a cat",
    "松",
    "bread",
    "Rome",
]
PROMPTS = [form.format(topic) for topic in TOPICS for form in ("Tell me about {}.", "Give one word for {}")]
JOB = """
data.chats = { files = "chats.jsonl", fields = ["messages"], shuffle = "none" }
valid.chats = { files = "chats.jsonl", fields = ["messages"] }
"""


def chats() -> list[list[dict[str, str]]]:
    result = []
    for number, topic in enumerate(TOPICS[:6]):
        turns = [("system", "Be brief.")] if number % 2 else []
        for exchange in range(1 + number % 3):
            turns += [("user", f"Say {exchange + 1} things about {topic}."), ("assistant", f"It is {topic}.\n\nYes.")]
        result.append([{"role": role, "content": content} for role, content in turns])
    return result


def load(folder: Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


class Checks:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments = arguments
        self.folder = folder
        self.passed = True
        name = arguments.model
        if name in SHAPES:
            write_model(name, name := folder / "random")
        patterns = ["*.json", "*.txt", "*.jinja", "model*.safetensors"]
        self.origin = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=patterns)).resolve()
        (folder / "chats.jsonl").write_text("".join(json.dumps({"messages": turns}) + "\n" for turns in chats()))
        (folder / "job.toml").write_text(JOB)

    def flowtrain(self, *words: Any, text: str = "") -> str:
        command = [self.arguments.program, *words]
        return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout

    def report(self, what: str, passed: bool) -> None:
        self.passed &= passed
        print(f"{'ok' if passed else 'DIFFERS'}: {what}", flush=True)

    def compare(self, what: str, ours: float, theirs: float) -> None:
        self.report(f"{what}: {ours:.6f}, and theirs {theirs:.6f}", abs(ours - theirs) <= TOLERANCE)

    def count_same(self, what: str, ours: list[Any], theirs: list[Any]) -> None:
        different = [pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
        self.report(
            f"{what}: {len(ours) - len(different)} of {len(ours)} are the same {different[:2] or ''}", not different
        )

    def our_answers(self, run: Path) -> list[str]:
        flags = "--chat", "--json", "--max-tokens", str(NEW_TOKENS)
        return [
            json.loads(line) for line in self.flowtrain("generate", run, *flags, text="\n".join(PROMPTS)).splitlines()
        ]

    def answers(self) -> None:
        model, tokenizer = load(self.origin), transformers.AutoTokenizer.from_pretrained(self.origin)
        theirs = []
        for prompt in PROMPTS:
            turns = [{"role": "user", "content": prompt}]
            given = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
            output = model.generate(**given, do_sample=False, max_new_tokens=NEW_TOKENS)[0]
            theirs.append(tokenizer.decode(output[given["input_ids"].shape[1] :], skip_special_tokens=True))
        self.count_same("greedy answers", self.our_answers(self.origin), theirs)

    def their_loss(self, model: Any, folder: Path) -> Any:
        """The mean over the tokens of the assistant's turns, each up to its end token."""
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        total, count = 0, 0
        for turns in chats():
            ids = tokenizer.apply_chat_template(turns)["input_ids"]
            labels = [-100] * len(ids)
            for index in (index for index, turn in enumerate(turns) if turn["role"] == "assistant"):
                start = len(tokenizer.apply_chat_template(turns[:index], add_generation_prompt=True)["input_ids"])
                end = ids.index(tokenizer.eos_token_id, start) + 1
                labels[start:end] = ids[start:end]
            scored = sum(label >= 0 for label in labels)
            total += model(torch.tensor([ids]), labels=torch.tensor([labels])).loss * scored
            count += scored
        return total / count

    def train(self, name: str, settings: dict[str, Any], steps: int) -> Run:
        common = {"model.from": str(self.origin), "train.log_every": "1 step", "validate.samples": 0}
        run = Run(self.arguments.program, self.folder / "job.toml", self.folder / name, common | settings)
        run.train_to(steps)
        return run

    def follow(self, name: str, run: Run, model: Any) -> None:
        """Takes the run's three steps in PyTorch, and loads the run's export."""
        optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], RATE)
        for line in (line for line in run.metrics() if line["event"] == "train"):
            loss = self.their_loss(model, self.origin)
            self.compare(f"{name}, step {line['step']}", line["loss"], loss.item())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        last = run.report()["valid"]["chats"]["loss"]
        self.flowtrain("export", run.folder, "--to", "huggingface", export := run.folder / "export")
        with torch.no_grad():
            self.compare(f"{name}, after the steps", last, self.their_loss(model, self.origin).item())
            self.compare(f"{name}, the export", last, self.their_loss(load(export), export).item())
        kept = [file for file in export.iterdir() if file.name not in ("config.json", "model.safetensors")]
        unchanged = all(file.read_bytes() == (self.origin / file.name).read_bytes() for file in kept)
        self.report(f"{name}, {len(kept)} files of the export have the origin's bytes", unchanged)

    def training(self) -> None:
        self.follow("whole", self.train("whole", {"optimizer.rate": RATE}, 3), load(self.origin))
        # Both sides begin from the adapters that peft draws.
        torch.manual_seed(1)
        lora = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
        model = peft.get_peft_model(load(self.origin), lora)
        model.save_pretrained(self.folder / "drawn")
        run = self.train("lora", {"optimizer.rate": RATE, "model.from": str(self.folder / "drawn")}, 3)
        self.follow("LoRA", run, model)
        self.flowtrain("export", run.folder, "--to", "peft", adapter := self.folder / "adapter")
        with torch.no_grad():
            theirs = self.their_loss(
                peft.AutoPeftModelForCausalLM.from_pretrained(adapter, dtype=torch.float32), adapter
            )
        self.compare("LoRA, the adapter in peft", run.report()["valid"]["chats"]["loss"], theirs.item())

    @contextmanager
    def server(self, gguf: Path) -> Iterator[Any]:
        """Starts llama.cpp's server on a free port of this machine, and gives a function that posts to it."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def post(path: str, body: Any) -> Any:
            return json.load(opener.open(f"http://127.0.0.1:{port}/{path}", json.dumps(body).encode()))

        # Its cache of keys is in f16 by default, which can turn a near tie.
        flags = ["--host", "127.0.0.1", "--port", str(port), "-ctk", "f32", "-ctv", "f32", "-fa", "off", "--jinja"]
        command = [self.arguments.llama_server, "-m", gguf, *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                while True:
                    try:
                        post("tokenize", {"content": ""})
                        break
                    except OSError:
                        if process.poll() is not None:
                            raise
                        time.sleep(0.2)
                yield post
            finally:
                process.terminate()

    def serving(self) -> None:
        run = self.train("lora", {"model.lora.rank": 8}, 3)
        ours = self.our_answers(run.folder)
        # The two drop a byte that has no token at different points, as the export warns.
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.origin)
        texts = [text for text in (*PROMPTS, *awkward_texts(2000)) if tokenizer.decode(tokenizer.encode(text)) == text]
        inspect = [self.arguments.program.with_name("flowtrain-inspect"), run.folder, "specials"]
        ids = subprocess.run(inspect, input="\0".join(texts).encode(), stdout=subprocess.PIPE, check=True).stdout
        for dtype in ("fp32", "f16", "bf16", "int8"):
            self.flowtrain("export", run.folder, "--to", "gguf", "--dtype", dtype, self.folder / dtype)
            with self.server(self.folder / dtype / "model.gguf") as post:
                ask = {"temperature": 0, "max_tokens": NEW_TOKENS, "cache_prompt": False}
                replies = [
                    post("v1/chat/completions", ask | {"messages": [{"role": "user", "content": prompt}]})
                    for prompt in PROMPTS
                ]
                theirs = [reply["choices"][0]["message"]["content"] for reply in replies]
                if dtype != "fp32":
                    print(f"{dtype}: {sum(map(str.__eq__, ours, theirs))} of {len(ours)} answers are the same")
                    continue
                self.count_same("answers of llama.cpp", ours, theirs)
                their_ids = [post("tokenize", {"content": text, "add_special": True})["tokens"] for text in texts]
                self.count_same(
                    "ids of llama.cpp", [list(map(int, line.split())) for line in ids.splitlines()], their_ids
                )
        if self.arguments.converter:
            self.flowtrain("export", run.folder, "--to", "huggingface", export := self.folder / "export")
            command = [sys.executable, self.arguments.converter, export, "--outfile", self.folder / "converted.gguf"]
            self.report("the converter takes the export", subprocess.run(command, check=False).returncode == 0)

    def memory(self) -> None:
        turns = [{"role": "user", "content": "Count."}, {"role": "assistant", "content": "1" * 464}]
        (self.folder / "chats.jsonl").write_text((json.dumps({"messages": turns}) + "\n") * 3)
        settings = {"model.from": str(self.origin), "model.lora.rank": 16, "batch.tokens": 512, "batch.length": 512}
        run = Run(self.arguments.program, self.folder / "job.toml", self.folder / "run", settings)
        planned = json.loads(self.flowtrain("check", self.folder / "job.toml", "--json", *as_flags(settings)))
        # A child's peak begins at its parent's size, so a small program stands between the two.
        subprocess.run(["time", "-f", "%M", "-o", self.folder / "peak", *run.command], check=True)
        peak, figure = int((self.folder / "peak").read_text()) / 2**20, planned["memory"]["model"] / 2**30
        self.report(f"the peak is {peak:.2f} GiB, and `check` gives {figure:.2f}", abs(figure / peak - 1) <= 0.15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["answers", "training", "serving", "memory"])
    parser.add_argument("model", help="a folder, a name on the Hugging Face Hub, or for memory a shape of shapes.py")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--converter", type=Path, help="llama.cpp's convert_hf_to_gguf.py")
    parser.add_argument("--program", type=Path, default=DEFAULT_PROGRAM)
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(arguments, Path(folder))
        getattr(checks, arguments.check)()
    sys.exit(0 if checks.passed else "flowtrain and the other tool differ")


if __name__ == "__main__":
    main()
