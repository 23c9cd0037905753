"""Reads single key presses from a terminal, or characters from a pipe."""

import os
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager


@contextmanager
def listening_to_keys(commands: Mapping[str, str], send: Callable[[str], object]) -> Iterator[None]:
    """Within the context, a thread calls `send` with the command of each key that is pressed."""

    def listen() -> None:
        while key := os.read(stdin, 1):
            if command := commands.get(key.decode("latin-1").lower()):
                send(command)

    stdin = sys.stdin.fileno()
    with ExitStack() as stack:
        # A background job that touches its terminal is stopped by the shell.
        if not os.isatty(stdin) or _is_foreground(stdin):
            if os.isatty(stdin):
                stack.callback(termios.tcsetattr, stdin, termios.TCSANOW, termios.tcgetattr(stdin))
                tty.setcbreak(stdin)
            threading.Thread(target=listen, name="keys", daemon=True).start()
        yield


def _is_foreground(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError:  # it is not this process's own terminal
        return False
