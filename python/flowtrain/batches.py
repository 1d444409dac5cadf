"""A job's batches as NumPy arrays."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Reader
from .errors import UsageError


@dataclass(frozen=True, eq=False)
class Sequences:
    """Token sequences end to end. Sequence `s` is `ids[offsets[s]:offsets[s + 1]]`, with its end token."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> NDArray[np.int32]:
        index = range(len(self))[index]
        return self.ids[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[NDArray[np.int32]]:
        return (self[index] for index in range(len(self)))

    def padded(self, values: NDArray[Any] | None = None, fill: int = 0) -> NDArray[np.int64]:
        """Returns a new matrix with a row for each sequence, filled up on the right.

        `values` has one number for each of `ids`, which are the default.
        """
        lengths = np.diff(self.offsets)
        matrix = np.full((len(self), lengths.max(initial=0)), fill, np.int64)
        matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = self.ids if values is None else values
        return matrix


@dataclass(frozen=True, eq=False)
class Batch:
    """One rank's share of an optimizer step. Its ids are read-only views, which stay valid while you keep them."""

    source: Sequences
    """One sequence for each of `target`, or none for a language model."""
    target: Sequences
    starts: NDArray[np.int32]
    """The token that a model reads before each target sequence."""
    step: int
    """The step's number, from 1."""
    rate: float
    """The learning rate that the job's schedule gives for this step."""
    tokens: int
    """How many targets are scored in this step, over all ranks."""
    continues: bool
    """Whether each sequence goes on from its row of the batch before, as in the `stream` layout."""
    position: str = field(repr=False)
    """The place after this batch. `Batches(job, position=...)` goes on from it, on any number of ranks."""
    _scored: NDArray[np.uint8] = field(repr=False)
    _unscored: NDArray[np.int32] = field(repr=False)

    @cached_property
    def inputs(self) -> NDArray[np.int32]:
        """For each of `target.ids`, the token that a model reads in order to predict it."""
        inputs = np.roll(self.target.ids, 1)
        inputs[self.target.offsets[:-1]] = self.starts
        return inputs

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        """For each of `target.ids`, whether it counts in the loss. A prompt and a user's turn do not."""
        if len(self._scored) > 0:
            return self._scored.view(np.bool_)
        offsets = self.target.offsets
        first = offsets[:-1] + self._unscored if len(self._unscored) > 0 else offsets[:-1]
        return np.arange(len(self.target.ids)) >= np.repeat(first, np.diff(offsets))


def _share(whole: tuple[NDArray[np.int32], NDArray[np.int32]], first: int, last: int) -> tuple[Sequences, slice]:
    ids, offsets = whole
    own = offsets[first : last + 1] if len(offsets) > 1 else offsets
    tokens = slice(own[0], own[-1])
    return Sequences(ids[tokens], own - own[0] if own[0] > 0 else own), tokens


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=os.fspath)


class Batches:
    """Iterates once over the batches that `flowtrain run` would train on, while flowtrain's threads work ahead.

    `position` is that of a batch, after which to go on. Each of the `ranks` reads the whole corpus, and keeps its share
    of each batch. `settings` changes the job as `--set` does, as in `{"batch.tokens": 8192}`.
    """

    def __init__(
        self,
        job: str | os.PathLike[str] = "job.toml",
        *,
        position: str | None = None,
        rank: int = 0,
        ranks: int = 1,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if not 0 <= rank < ranks:
            raise UsageError(f"there is no rank {rank} among {ranks}.\n  Ranks are numbered from 0 to ranks - 1.")
        sets = [f"{key}={_toml(value)}" for key, value in (settings or {}).items()]
        plugins = os.path.join(os.path.dirname(__file__), "lib", "flowtrain")
        self._reader = Reader(os.fspath(job), sets, position or "", plugins)
        self._rank, self._ranks = rank, ranks
        self._process = os.getpid()
        # The reader serves one thread at a time. A signal's handler may call in while that thread waits.
        self._lock = threading.RLock()
        self.source_vocabulary_size: int = self._reader.source_vocabulary_size
        self.target_vocabulary_size: int = self._reader.target_vocabulary_size

    def _own_lock(self) -> "threading.RLock":
        if os.getpid() != self._process:
            raise UsageError(
                "Batches cannot go on in a forked process.\n  Iterate it directly, with no worker processes."
            )
        return self._lock

    def __iter__(self) -> "Batches":
        return self

    def __next__(self) -> Batch:
        with self._own_lock():
            parts = self._reader.next(self._rank, self._ranks)
        if parts is None:
            raise StopIteration
        first, last = parts["share"]
        source, _ = _share(parts["source"], first, last)
        target, tokens = _share(parts["target"], first, last)
        return Batch(
            source,
            target,
            parts["starts"][first:last],
            parts["step"],
            parts["rate"],
            parts["tokens"],
            parts["continues"],
            parts["position"],
            parts["scored"][tokens],
            parts["unscored"][first:last],
        )

    def decode(self, ids: Iterable[int], *, source: bool = False) -> str:
        """Returns the text of target ids, or with `source` that of source ids."""
        with self._own_lock():
            return self._reader.decode([int(each) for each in ids], source).decode(errors="replace")

    def profile(self) -> str:
        """Returns the table of nodes and the verdict so far. Your own time counts as that of the node `train:own`."""
        with self._own_lock():
            return self._reader.profile()

    def close(self) -> None:
        """Stops the threads, and removes their scratch. Dropping the object does the same."""
        if os.getpid() == self._process:
            with self._lock:
                self._reader.close()

    def __enter__(self) -> "Batches":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
