"""shuoshu learns a GPT-2 from Chinese books and writes more of them. See docs/api.md."""

from typing import TYPE_CHECKING, Any

from shuoshu.errors import ShuoshuError
from shuoshu.events import Note, Progress
from shuoshu.settings import Batching, Computing, Preparing, Reading, Training, Writing

if TYPE_CHECKING:
    from shuoshu.pipeline import (
        batches,
        evaluate,
        export,
        load,
        longest_copied,
        padded_batches,
        prepare,
        samples,
        stream,
        train,
        write,
    )

__all__ = [
    "Batching",
    "Computing",
    "Note",
    "Preparing",
    "Progress",
    "Reading",
    "ShuoshuError",
    "Training",
    "Writing",
    "batches",
    "evaluate",
    "export",
    "load",
    "longest_copied",
    "padded_batches",
    "prepare",
    "samples",
    "stream",
    "train",
    "write",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import the pipeline on first use, so that `--help` waits for no library."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from shuoshu import pipeline

        return getattr(pipeline, name)
