"""A program in a pseudo-terminal. Output is timestamped as it is read and parsed later, as pyte is slow."""

import os
import select
import signal
import termios
import time
from collections import deque
from collections.abc import Callable
from typing import Self

import pyte
from processes import Failure, cpu_seconds, require

ROWS, COLUMNS = 50, 200
PATIENCE = 180.0
QUIET = 0.015


class Terminal:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)
        self._unparsed: deque[tuple[float, bytes]] = deque()
        self._parsed_until = 0.0
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (ROWS, COLUMNS))
        # Opening it by name after setsid makes it the controlling terminal.
        attach = (os.POSIX_SPAWN_OPEN, 0, os.ttyname(slave), os.O_RDWR, 0)
        copies = [(os.POSIX_SPAWN_DUP2, 0, target) for target in (1, 2)]
        self._started = time.perf_counter()
        self.pid = os.posix_spawn(command[0], command, environment, file_actions=[attach, *copies], setsid=True)
        os.close(slave)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self._master)

    def _read(self, timeout: float) -> bool:
        if not select.select([self._master], [], [], timeout)[0]:
            return False
        arrived = time.perf_counter()
        try:
            self._unparsed.append((arrived, os.read(self._master, 1 << 16)))
        except OSError:
            raise Failure(f"the console ended:\n{self.text()}") from None
        return True

    def _shown(self) -> str:
        return "\n".join(self._screen.display)

    def record(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            self._read(left)

    def record_until(self, marker: str) -> None:
        deadline = time.perf_counter() + PATIENCE
        while marker.encode() not in b"".join(data for _, data in self._unparsed):
            if time.perf_counter() > deadline:
                raise Failure(f"{marker!r} never appeared:\n{self.text()}")
            self._read(1)
        self.record(2 * QUIET)

    def first_showing(self, *texts: str) -> float:
        """Replays the record until the screen has all the texts; gives that moment in seconds from the start."""
        while not all(text in self._shown() for text in texts):
            require(self._unparsed, f"the screen never showed {texts}:\n{self._shown()}")
            self._parsed_until, data = self._unparsed.popleft()
            self._stream.feed(data)
        return self._parsed_until - self._started

    def text(self) -> str:
        while self._unparsed:
            self._parsed_until, data = self._unparsed.popleft()
            self._stream.feed(data)
        return self._shown()

    def wait_until(self, what: str, is_done: Callable[[str], bool]) -> None:
        """Parses as it goes, so it is for waits that are not timed."""
        deadline = time.perf_counter() + PATIENCE
        while not is_done(screen := self.text()):
            require(time.perf_counter() < deadline, f"gave up waiting for {what}:\n{screen}")
            self.record(0.2)

    def settle(self) -> None:
        """Silence is not enough: a search still running would draw later, and pass for the next key's frame."""
        deadline = time.perf_counter() + PATIENCE
        while True:
            before = cpu_seconds(self.pid)
            if not self._read(QUIET) and cpu_seconds(self.pid) - before < 0.0005:
                return
            require(time.perf_counter() < deadline, "the console never came to rest")

    def press(self, key: str) -> tuple[float, float]:
        """Seconds from the key to the first and to the last output that follows it."""
        first = len(self._unparsed)
        pressed = time.perf_counter()
        os.write(self._master, key.encode())
        require(self._read(PATIENCE), f"{key!r} drew nothing")
        self.settle()
        return self._unparsed[first][0] - pressed, self._unparsed[-1][0] - pressed
