#!/usr/bin/env python3
"""Compares a Hugging Face model's answers to 50 questions with those that lm-eval finds.

The questions are cut from the lines of TEXT: each asks for a line's end, among those of three others.
"""

import argparse
import json
import random
import sys
from pathlib import Path
from typing import Any

import lm_eval
from trials import Bench


def questions_from(text: Path) -> list[dict[str, Any]]:
    draw = random.Random(1)
    lines = [line.split() for line in text.read_text().split("\n") if len(line.split()) > 7]
    questions = []
    for number in range(50):
        words, *others = draw.sample(lines, 4)
        choices = [" ".join(each[-draw.randint(1, 4) :]) for each in others]
        right = draw.randrange(4)
        choices.insert(right, " ".join(words[-3:]))
        # White space at a context's end is scored with the choice.
        ending = ("", "", " ", "\n")[number % 4]
        questions.append({"question": " ".join(words[:-3]) + ending, "choices": choices, "answer": right})
    return questions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="such as HuggingFaceTB/SmolLM2-135M-Instruct, which must be in the local cache")
    parser.add_argument("text", type=Path)
    bench = Bench(parser)
    questions = questions_from(bench.arguments.text)

    def write(rows: list[dict[str, Any]]) -> str:
        (bench.folder / "task.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(bench.folder / "task.jsonl")

    def ours(rows: list[dict[str, Any]]) -> Any:
        keys = ('fields=["question"]', "choices=choices", "answer=answer")
        flags = [word for key in keys for word in ("--set", f"test.given.{key}")]
        found = bench.flowtrain("eval", f"hf:{bench.arguments.model}", "--json", "--files", write(rows), *flags)
        return json.loads(found)["test"]["given"]

    task = {
        "task": "endings",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": write(questions)}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    }
    model = f"pretrained={bench.arguments.model},dtype=float32"
    theirs = lm_eval.simple_evaluate("hf", model, [task], device="cpu", batch_size=8)
    scores = ours(questions)
    for our_name, their_name in (("choice_accuracy", "acc"), ("choice_accuracy_norm", "acc_norm")):
        wanted = theirs["results"]["endings"][f"{their_name},none"]
        bench.judge(f"{our_name} is {scores[our_name]}, and {wanted} in lm-eval", abs(scores[our_name] - wanted) < 1e-9)
    # With lm-eval's choices as the answers, our accuracy is the share of the choices that are the same.
    chosen = []
    for sample in theirs["samples"]["endings"]:
        likelihoods = [float(response[0]) for response in sample["filtered_resps"]]
        chosen.append(sample["doc"] | {"answer": likelihoods.index(max(likelihoods))})
    share = ours(chosen)["choice_accuracy"]
    bench.judge(f"{round(share * len(chosen))} of {len(chosen)} choices are the same", share == 1)
    sys.exit(min(1, bench.failures))


if __name__ == "__main__":
    main()
