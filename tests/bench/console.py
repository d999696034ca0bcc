"""Measures the console. Each function yields named samples."""

import math
import time
from pathlib import Path

from commands import Samples
from processes import Account, cpu_seconds, peak_bytes, require
from terminal import Terminal

# Most generated rules have this word in their description, and nothing else on the screen does.
RULE_TEXT = "office"
IDLE_SECONDS = 5
KEYS = 100
QUERIES = ("port:22 dir:in is:world", "team 14 office 5", "dir:in port:443 10.17.6.0/24")
BACKSPACE = "\x7f"


def p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


def header(screen: str) -> str:
    return screen.partition("\n")[0]


def cold_start(account: Account, name: str, group_id: str) -> Samples:
    for label, group in (("open by ID", group_id), ("open by name", name)):
        with Terminal([account.binary, group], account.environment()) as terminal:
            terminal.record_until(RULE_TEXT)
            yield "first frame", terminal.first_showing("sgtui", "? help")
            yield label, terminal.first_showing(f"{name}  {group_id}", RULE_TEXT)
        account.wait_for_server()


def cached_start(account: Account, environment: dict[str, str]) -> Samples:
    # No group is named, because a named one is read first and could arrive before the cache.
    with Terminal([account.binary], environment) as terminal:
        terminal.record_until(RULE_TEXT)
        yield "cached", terminal.first_showing("refreshing", RULE_TEXT)
    account.wait_for_server()


def moving(terminal: Terminal) -> Samples:
    """Through the groups, which redraws both panes, and then through the rules, where it leaves the cursor."""
    times = []
    for pane, steps in (("h", KEYS // 2), ("l", 10)):
        terminal.press(pane)
        start = terminal.text()
        for _ in range(KEYS // 2 // steps):
            times += [terminal.press("j")[0] for _ in range(steps)]
            require(terminal.text() != start, "j moved nothing")
            times += [terminal.press("k")[0] for _ in range(steps)]
    yield "moving", p99(times)


def staging(terminal: Terminal) -> Samples:
    times = []
    for number in range(KEYS):
        times.append(terminal.press("d")[0])
        # Only the ends are checked, as parsing between keys leaves the console to go cold.
        if number < 2 or number >= KEYS - 2:
            screen = terminal.text()
            require(("1 staged" in header(screen)) == (number % 2 == 0), f"d did not toggle a removal:\n{screen}")
    yield "staging", p99(times)


def typing(terminal: Terminal) -> Samples:
    terminal.press("/")
    times = []
    for query in QUERIES:
        times += [terminal.press(key) for key in query]
        terminal.wait_until(f"matches of {query}", lambda screen: " rules in " in screen or " rule in " in screen)
        require(f"/{query}" in terminal.text(), f"{query} is not on the screen")
        if query != QUERIES[-1]:
            times += [terminal.press(BACKSPACE) for _ in query]
    yield "typing", p99([first for first, _ in times])
    yield "matches", p99([last for _, last in times])


def auditing(terminal: Terminal) -> Samples:
    terminal.press("\r")
    terminal.press("A")
    terminal.wait_until("the audit", lambda screen: "FINDING" in screen)
    keys = ("j" * 20 + "ssS/group-1 tcp" + BACKSPACE * 11 + "\rj") * 2
    yield "lists", p99([terminal.press(key)[0] for key in keys])


def loaded(account: Account, name: str, repeats: int) -> Samples:
    # A p99 of 100 keys is nearly their slowest, so one stall of the machine would decide a single series.
    for _ in range(repeats):
        yield from in_use(account, name)


def in_use(account: Account, name: str) -> Samples:
    """A console loads everything and is then used; the cache that it leaves serves the next start."""
    environment = account.environment()
    cache = Path(environment["HOME"], ".cache/sgtui")

    def has_loaded(screen: str) -> bool:
        require("OFFLINE" not in header(screen), f"the console could not load:\n{screen}")
        return RULE_TEXT in screen and "loading" not in header(screen) and any(cache.glob("*.json"))

    with Terminal([account.binary, name], environment) as terminal:
        terminal.wait_until("the whole account and its cache", has_loaded)
        terminal.settle()
        before, started = cpu_seconds(terminal.pid), time.perf_counter()
        terminal.record(IDLE_SECONDS)
        yield "idle", (cpu_seconds(terminal.pid) - before) / (time.perf_counter() - started)
        yield from moving(terminal)
        yield from staging(terminal)
        yield from typing(terminal)
        yield "console memory", peak_bytes(terminal.pid)
        yield from auditing(terminal)
    yield from cached_start(account, environment)
