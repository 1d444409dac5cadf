"""flowtrain's cleaned, shuffled and tokenized batches, for a training loop of your own."""

from typing import TYPE_CHECKING, Any

from .errors import Error, UsageError

if TYPE_CHECKING:
    from .batches import Batch, Batches, Sequences

__all__ = ["Batch", "Batches", "Error", "Sequences", "UsageError"]


def __getattr__(name: str) -> Any:
    # The `flowtrain` command imports this package too, and must not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import batches

    return getattr(batches, name)
