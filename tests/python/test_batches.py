"""The Python module, as a user's loop calls it."""

import gc
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path

import numpy as np

import flowtrain

WORDS = "red green blue small old cat dog bird tree river stone".split()
JOB = """
data.pairs.files = "pairs.tsv"
vocab.kind = "word"
batch = { tokens = 64, pool = 512 }
model = { kind = "transformer", layers = 1, dim = 8, heads = 2 }
optimizer = { rate = 0.5, warmup = "10 steps" }
"""


def rows(sequences):
    return [row.tolist() for row in sequences]


def content(batch):
    return batch.step, batch.rate, rows(batch.source), rows(batch.target), batch.starts.tolist()


class BatchesTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)
        draws = random.Random(1)
        sources = [draws.choices(WORDS, k=draws.randint(1, 9)) for _ in range(500)]
        self.pairs = [(" ".join(words), " ".join(words[1:] + ["end"]).upper()) for words in sources]
        Path("pairs.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in self.pairs))
        Path("job.toml").write_text(JOB)

    def python(self, code, **options):
        return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, **options)

    def test_an_epoch_has_each_pair_once_in_views_that_outlive_the_reader(self):
        with flowtrain.Batches("job.toml") as batches:
            kept = list(batches)
            found = [
                (batches.decode(source[:-1], source=True), batches.decode(target[:-1]))
                for batch in kept
                for source, target in zip(batch.source, batch.target, strict=True)
            ]
            self.assertIn("train:own", batches.profile())
        self.assertCountEqual(found, self.pairs)
        del batches
        gc.collect()
        self.assertEqual([content(each) for each in kept], [content(each) for each in flowtrain.Batches()])
        self.assertEqual((kept[0].step, kept[0].rate, kept[0].target.ids.dtype), (1, 0.05, np.int32))
        self.assertFalse(kept[0].target.ids.flags.owndata or kept[0].target.ids.flags.writeable)

    def test_it_has_the_steps_and_tokens_of_the_command(self):
        subprocess.run([sys.executable, "-m", "flowtrain", "run"], check=True, capture_output=True)
        report = json.loads(Path("runs/job/report.json").read_text())
        tokens = [batch.tokens for batch in flowtrain.Batches()]
        self.assertEqual((len(tokens), sum(tokens)), (report["steps"], report["tokens"]))

    def test_any_batchs_position_resumes_after_it(self):
        settings = {"train.until": "2 epochs"}
        whole = list(flowtrain.Batches(settings=settings))
        for stop in (0, 7, len(whole) // 2, len(whole) - 1):
            rest = flowtrain.Batches(position=whole[stop].position, settings=settings)
            self.assertEqual([content(each) for each in rest], [content(each) for each in whole[stop + 1 :]])

    def test_the_ranks_shares_make_up_each_batch_even_where_some_are_empty(self):
        for ranks in (2, 3, 20):
            shares = [list(flowtrain.Batches(rank=rank, ranks=ranks)) for rank in range(ranks)]
            for whole, *parts in zip(flowtrain.Batches(), *shares, strict=True):
                self.assertEqual([row for part in parts for row in rows(part.source)], rows(whole.source))
                self.assertEqual([row for part in parts for row in rows(part.target)], rows(whole.target))
                self.assertEqual(np.concatenate([part.inputs for part in parts]).tolist(), whole.inputs.tolist())
                self.assertEqual(sum(part.scored.sum() for part in parts), parts[0].tokens)
                self.assertEqual(sum(len(part.target.padded()) for part in parts), len(whole.target))

    def test_inputs_lag_by_one_and_a_prompt_is_not_scored(self):
        Path("pairs.tsv").write_text("red cat\tOLD\nblue\tDOG TREE RIVER\n")
        batches = flowtrain.Batches(settings={"model.kind": "transformer-lm"})
        (batch,) = batches
        self.assertEqual(len(batch.source), 0)
        labels = batch.target.padded(np.where(batch.scored, batch.target.ids, -100), -100)
        self.assertCountEqual([batches.decode(row[row >= 0][:-1]) for row in labels], ["OLD", "DOG TREE RIVER"])
        for row, start, target in zip(batch.target.padded(batch.inputs, -1), batch.starts, batch.target, strict=True):
            self.assertEqual(row[row >= 0].tolist(), [start, *target[:-1]])

    def test_only_the_assistants_turns_of_a_chat_are_scored_on_each_rank(self):
        chats = ([{"role": "user", "content": "q" * n}, {"role": "assistant", "content": "z" * n}] for n in (3, 5))
        Path("chats.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
        settings = {"data.pairs": {"files": Path("chats.jsonl"), "fields": ["messages"]}, "vocab.kind": "char"}
        settings |= {"model.kind": "transformer-lm", "batch.tokens": 256}
        scored = []
        for rank in range(2):
            batches = flowtrain.Batches(settings=settings, rank=rank, ranks=2)
            scored += [batches.decode(batch.target.ids[batch.scored]) for batch in batches]
        self.assertCountEqual([(text.count("q"), text.count("z")) for text in scored], [(0, 3), (0, 5)])

    def test_errors_are_exceptions_with_the_programs_messages(self):
        position = next(flowtrain.Batches()).position
        for options, message in (
            ({"job": "none.toml"}, "none.toml"),
            ({"settings": {"batch.token": 1}}, "The keys here are"),
            ({"position": "{"}, "the position"),
            ({"position": position, "settings": {"seed": 2}}, "the job has changed"),
            ({"rank": 2, "ranks": 2}, "no rank 2 among 2"),
        ):
            with self.assertRaisesRegex(flowtrain.UsageError, message):
                flowtrain.Batches(**options)
        batches = flowtrain.Batches()
        with self.assertRaisesRegex(IndexError, "no token 999"):
            batches.decode([999])
        batches.close()
        with self.assertRaisesRegex(flowtrain.UsageError, "closed"):
            next(batches)
        Path("cut.tsv.gz").write_bytes(b"\x1f\x8b\x08\x00" + bytes(20))
        with self.assertRaisesRegex(flowtrain.Error, "cut.tsv.gz"):
            list(flowtrain.Batches(settings={"data.pairs.files": "cut.tsv.gz"}))

    def gated_settings(self, with_vocabulary):
        """Has a cleaner hold the records back until something is written to the FIFO `gate`."""
        os.mkfifo("gate")
        Path("words.txt").write_text("".join(f"{word}\n{word.upper()}\n" for word in [*WORDS, "end"]))
        settings = {"clean": [{"kind": "command", "command": ["sh", "-c", "cat gate >/dev/null; cat"]}]}
        return settings | ({"vocab.file": "words.txt", "train.until": "3 steps"} if with_vocabulary else {})

    def test_other_threads_run_while_it_waits(self):
        batches = flowtrain.Batches(settings=self.gated_settings(True))
        # Opening the FIFO blocks until the cleaner runs, and closing it takes the interpreter's lock.
        opener = threading.Thread(target=lambda: open("gate", "w").close())
        opener.start()
        self.assertEqual(next(batches).step, 1)
        opener.join()

    def test_ctrl_c_ends_a_wait_and_loses_no_batch(self):
        code = f"""import flowtrain
batches = flowtrain.Batches(settings={self.gated_settings(True)})
try:
    next(batches)
except KeyboardInterrupt:
    print("interrupted", flush=True)
print([batch.step for batch in batches])"""
        with self.python(code) as process:
            with open("gate", "w"):
                process.send_signal(signal.SIGINT)
                self.assertEqual(process.stdout.readline(), "interrupted\n")
            self.assertEqual((process.stdout.read(), process.wait()), ("[1, 2, 3]\n", 0))

    def test_ctrl_c_ends_the_program_while_the_input_is_stuck(self):
        for with_vocabulary in (True, False):
            code = f"""import flowtrain
try:
    next(flowtrain.Batches(settings={self.gated_settings(with_vocabulary)}))
except KeyboardInterrupt:
    raise SystemExit(7)"""
            with self.python(code) as process, open("gate", "w"):
                process.send_signal(signal.SIGINT)
                self.assertEqual(process.wait(), 7)
            os.remove("gate")

    def test_a_signals_handler_may_close_it_while_it_waits(self):
        code = f"""import flowtrain, signal
batches = flowtrain.Batches(settings={self.gated_settings(True)})
signal.signal(signal.SIGTERM, lambda *_: batches.close())
try:
    next(batches)
except flowtrain.UsageError as error:
    print(error)"""
        with self.python(code) as process, open("gate", "w"):
            process.send_signal(signal.SIGTERM)
            self.assertIn("closed", process.stdout.readline())
            self.assertEqual(process.wait(), 0)

    def test_the_program_ends_well_while_a_daemon_thread_iterates(self):
        code = """import flowtrain, threading
batches, begun = flowtrain.Batches(settings={"train.until": "1e9 steps"}), threading.Event()
def iterate():
    for _ in batches:
        begun.set()
threading.Thread(target=iterate, daemon=True).start()
begun.wait()"""
        with self.python(code) as process:
            self.assertEqual(process.wait(), 0)

    def test_a_forked_process_is_refused_and_can_end(self):
        code = """import flowtrain, os
batches = flowtrain.Batches()
next(batches)
if os.fork() == 0:
    try:
        next(batches)
    except flowtrain.UsageError as error:
        print(error)
else:
    print(os.wait()[1], next(batches).step)"""
        with self.python(code) as process:
            self.assertRegex(process.stdout.read(), r"(?s)forked process.*\n0 2\n")


if __name__ == "__main__":
    unittest.main()
