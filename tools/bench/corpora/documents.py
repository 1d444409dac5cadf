#!/usr/bin/env python3
"""Compares the four cleaners for documents with datatrove's, in their decisions and in their speed on one core.

It needs `pip install 'datatrove[processing]' spacy orjson zstandard`, GNU time, and the target `bench`.
"""

import argparse
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import spacy
from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import filters
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.logging import logger
from datatrove.utils.word_tokenizers import WordTokenizer
from write_jobs import (
    PROGRAM,
    by_turns,
    keep_to_one_core,
    megabytes,
    read_rows,
    seconds_of,
    write_corpus,
    write_documents,
)


class OurSplitter(WordTokenizer):
    """Gives datatrove flowtrain's words, of which spaCy's own rule makes sentences."""

    def __init__(self) -> None:
        super().__init__()
        self.process = subprocess.Popen(
            PROGRAM.with_name("flowtrain-words"), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.english = spacy.blank("en")
        self.sentencizer = self.english.add_pipe("sentencizer")

    def word_tokenize(self, text: str) -> list[str]:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(text.encode() + b"\0")
        self.process.stdin.flush()
        return [word.decode() for word in self.process.stdout.readline().split()]

    def sent_tokenize(self, text: str) -> list[str]:
        raise NotImplementedError

    def span_tokenize(self, text: str) -> list[tuple[int, int]]:
        """The filters only count the spans."""
        words = spacy.tokens.Doc(self.english.vocab, self.word_tokenize(text))
        return [(sentence.start, sentence.end) for sentence in self.sentencizer(words).sents]


def peer_filters(language: Any) -> dict[str, Any]:
    return {
        "gopher_repetition": filters.GopherRepetitionFilter(language=language),
        "gopher_quality": filters.GopherQualityFilter(language=language),
        "c4": filters.C4QualityFilter(filter_no_terminal_punct=False, language=language),
        "fineweb": filters.FineWebQualityFilter(language=language),
    }


def near_thresholds(documents: list[str], each: int) -> Iterator[str]:
    """Damages runs of real lines in one way for each rule, by 0.5 to 1.5 times what takes a text to its limit."""
    draw = random.Random(1)
    lines = [line for text in documents for line in text.split("\n") if 60 < len(line) < 400 and line.endswith(".")]

    def scatter(text: str, addition: str, count: float) -> str:
        words = text.split(" ")
        for _ in range(round(count)):
            words.insert(draw.randrange(len(words)), addition)
        return " ".join(words)

    def on_lines(text: str, share: float, edit: Callable[[str], str]) -> str:
        return "\n".join(edit(line) if draw.random() < share else line for line in text.split("\n"))

    def repeat_run(length: int, share: float) -> Callable[[str, float], str]:
        def damage(text: str, scale: float) -> str:
            run = " ".join(draw.choices([word for word in text.split() if word.isalpha()], k=length))
            return scatter(text, run, scale * share / (1 - share) * len(text) / len(run))

        return damage

    damages: list[Callable[[str, float], str]] = [
        *(
            repeat_run(2 + index, share)
            for index, share in enumerate([0.2, 0.18, 0.16, 0.18, 0.17, 0.16, 0.14, 0.13, 0.12])
        ),
        lambda text, scale: text + "\nRead more." * round(10 * scale),
        lambda text, scale: text + "\n" + "\n".join(text.split("\n")[: round(5 * scale)]),
        lambda text, scale: (text + "\nRead more." * round(10 * scale)).replace("\n", "\n\n"),
        lambda text, scale: (text + "\n" + "\n".join(text.split("\n")[: round(5 * scale)])).replace("\n", "\n\n"),
        lambda text, scale: " ".join(text.split(" ")[: round(50 * scale)]),
        lambda text, scale: scatter(text, "a", scale * len(text.split())),
        lambda text, scale: scatter(text, "electroencephalographically", 0.32 * scale * len(text.split())),
        lambda text, scale: scatter(text, "#tag", 0.14 * scale * len(text.split())),
        lambda text, scale: scatter(text, "so...", 0.14 * scale * len(text.split())),
        lambda text, scale: on_lines(text, 0.8 + 0.1 * scale, lambda line: "- " + line),
        lambda text, scale: on_lines(text, 0.3 * scale, lambda line: line + ".."),
        lambda text, scale: scatter(text, "2024", 0.12 * scale * len(text.split())),
        lambda text, scale: scatter(scatter(text.upper(), "the", 1), "of", scale - 0.5),
        lambda text, scale: "\n".join(text.split("\n")[: round(4 * scale)]),
        lambda text, scale: scatter(
            text, draw.choice(["{", "Lorem ipsum", "JavaScript", "[1]", "Terms of Use"]), scale
        ),
        lambda text, scale: scatter(text, "x" * round(1000 * scale), 1),
        lambda text, scale: on_lines(text, 1 - 0.12 * scale, lambda line: line[:-1]),
        lambda text, scale: text + "".join(f"\nSee part {part}." for part in range(round(40 * scale))),
        lambda text, scale: text + ("\n" + text[: round(0.01 * scale * len(text))]) * 2,
        lambda text, scale: text + "\n" * round(0.3 * scale * len(text.split())) + "The end.",
    ]
    for damage in damages:
        for _ in range(each):
            yield damage("\n".join(draw.sample(lines, 20)), draw.uniform(0.5, 1.5))


def peer_results(chain: list[Any], texts: list[str], reasons: Counter[str]) -> list[str | None]:
    results: list[str | None] = []
    for text in texts:
        document = Document(text, "")
        verdict = next((found for found in (step.filter(document) for step in chain) if found is not True), None)
        results.append(document.text if verdict is None else None)
        reasons.update(verdict[1:] if verdict else [])
    return results


def compare_decisions(name: str, texts: list[str], folder: Path) -> None:
    """Two results agree if both drop the text, or both leave the same of it."""
    write_documents(folder / "in" / "a.jsonl", texts)
    splitters = {"spaCy": peer_filters("en"), "our splitter": peer_filters(OurSplitter())}
    kinds = list(splitters["spaCy"])
    reasons: Counter[str] = Counter()
    for chosen in [*([kind] for kind in kinds), kinds]:
        write_corpus({"files": str(folder / "in"), "clean": [{"kind": kind} for kind in chosen]}, folder / "out.jsonl")
        kept = {int(row["id"]): row["text"] for row in read_rows(folder / "out.jsonl")}
        line = f"{name}, {'+'.join(chosen)}: kept {len(kept)} of {len(texts)}"
        for splitter, steps in splitters.items():
            theirs = peer_results([steps[kind] for kind in chosen], texts, reasons)
            differing = [number for number, text in enumerate(theirs) if text != kept.get(number)]
            line += f"; with {splitter} {1 - len(differing) / len(texts):.2%} agree {differing[:5]}"
        print(line, flush=True)
    print(f"{name}: datatrove dropped for {len(reasons)} reasons: {' '.join(sorted(reasons))}")


def compare_speeds(documents: list[str], folder: Path, rounds: int) -> None:
    """datatrove has loaded spaCy before its clock starts. flowtrain's time is that of the whole process."""
    keep_to_one_core()
    small, large = folder / "small" / "a.jsonl", folder / "large" / "a.jsonl"
    write_documents(small, documents * 3)
    write_documents(large, documents * 300)
    peer_results(list(peer_filters("en").values()), documents, Counter())

    def peer() -> float:
        writer = JsonlWriter(str(folder / "peer"), compression=None)
        steps = [JsonlReader(str(small.parent)), *peer_filters("en").values(), writer]
        executor = LocalPipelineExecutor(steps, logging_dir=str(folder / "logs"), skip_completed=False)
        return megabytes(small) / seconds_of(executor.run)

    def ours() -> float:
        return megabytes(large) / write_corpus({"files": str(large), "clean": "fineweb"}, folder / "out.jsonl")[0]

    by_turns(rounds, flowtrain=ours, datatrove=peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["decisions", "speed"])
    parser.add_argument("documents", type=Path, help="English web pages as JSONL, perhaps in zstd, with a key `text`")
    parser.add_argument("--each", type=int, default=20, help="how many texts are made for each threshold")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    logger.disable("datatrove")
    documents = [row["text"] for row in read_rows(arguments.documents)]
    with tempfile.TemporaryDirectory() as folder:
        if arguments.measure == "speed":
            compare_speeds(documents, Path(folder), arguments.rounds)
            return
        compare_decisions("real", documents, Path(folder))
        compare_decisions("made", list(near_thresholds(documents, arguments.each)), Path(folder))


if __name__ == "__main__":
    main()
