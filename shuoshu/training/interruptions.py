"""Holding Ctrl-C and its like until the run is safely saved."""

import signal
import threading
import time
from types import FrameType
from typing import Any, Self

# Launchers pass a signal on, so one key press can arrive twice.
ECHO_SECONDS = 1.0


class Interruptions:
    """Inside the block, a signal only sets `caught`. It takes its usual effect at the block's end.

    A second Ctrl-C takes effect at once.
    """

    def __init__(self) -> None:
        self._first: tuple[int, float] | None = None
        self._handlers: dict[int, Any] = {}

    @property
    def caught(self) -> bool:
        return self._first is not None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
                number = getattr(signal, name, None)
                if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
                    self._handlers[number] = signal.signal(number, self._catch)
        return self

    def __exit__(self, *failure: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        if self._first:
            signal.raise_signal(self._first[0])
            raise KeyboardInterrupt  # Even if the signal is usually ignored, the run has stopped.

    def _catch(self, number: int, frame: FrameType | None) -> None:
        if self._first is None:
            self._first = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._first[1] + ECHO_SECONDS:
            raise KeyboardInterrupt
