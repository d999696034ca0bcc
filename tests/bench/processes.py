"""The stand-in server, and commands timed against it."""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

LATENCY_MS = 100


class Failure(Exception):
    """Something gave a wrong result, so its time would mean nothing."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


def cpu_seconds(pid: int) -> float:
    """From the process's own clock, since /proc counts only in steps of 10 ms."""
    clock = ctypes.c_int()
    require(ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0, f"process {pid} has ended")
    return time.clock_gettime(clock.value)


def peak_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def isolated(scratch: Path) -> dict[str, str]:
    """An empty home, and nothing inherited that could lead to a real account."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": tempfile.mkdtemp(dir=scratch),
        "LANG": "C.UTF-8",
        "TERM": "xterm-256color",
        "AWS_ACCESS_KEY_ID": "benchmark",
        "AWS_SECRET_ACCESS_KEY": "benchmark",
        "AWS_REGION": "eu-west-1",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@dataclass(frozen=True)
class Result:
    seconds: float
    peak_bytes: int
    output: Path


@dataclass(frozen=True)
class Account:
    """A generated account, while it is served."""

    binary: str
    rules: int
    groups: int
    url: str
    server_pid: int
    scratch: Path
    home: str | None = None

    def environment(self) -> dict[str, str]:
        return isolated(self.scratch) | {"AWS_ENDPOINT_URL": self.url} | ({"HOME": self.home} if self.home else {})

    def in_one_home(self) -> "Account":
        """Otherwise each command has an empty one."""
        return replace(self, home=tempfile.mkdtemp(dir=self.scratch))

    def wait_for_server(self) -> None:
        """A console that was closed while loading leaves requests behind, which would slow the next command."""
        while True:
            before = cpu_seconds(self.server_pid)
            time.sleep(1.2 * LATENCY_MS / 1000)
            if cpu_seconds(self.server_pid) - before < 0.002:
                return

    def sgtui(self, *arguments: str) -> Result:
        return self.run(self.binary, *arguments)

    def ec2(self, *arguments: str) -> Result:
        return self.run("aws", "--endpoint-url", self.url, "--output", "json", "ec2", *arguments)

    def run(self, *command: str) -> Result:
        """The output lasts until the next command."""
        output = self.scratch / "output"
        launch = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launch.py")), str(output), *command]
        done = subprocess.run(
            launch, env=self.environment(), stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        require(done.stdout.startswith("0 "), f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
        _, seconds, peak = done.stdout.split()
        return Result(float(seconds), int(peak), output)


@contextmanager
def serve(binary: str, rules: int, groups: int, *more: str) -> Iterator[Account]:
    command = [binary, "--demo", "serve", f"--latency={LATENCY_MS}", f"--groups={groups}", f"--rules={rules}"]
    command += more
    with (
        tempfile.TemporaryDirectory(prefix="sgtui-bench-") as scratch,
        subprocess.Popen(command, env=isolated(Path(scratch)), stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            url = server.stdout.readline().strip() if server.stdout else ""
            # Without an endpoint, the clients would go to AWS.
            require(re.fullmatch(r"http://127\.0\.0\.1:\d+", url), "the server printed no loopback URL")
            yield Account(binary, rules, groups, url, server.pid, Path(scratch))
        finally:
            server.kill()
