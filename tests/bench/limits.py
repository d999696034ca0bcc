"""Measures single large things: a long prefix list, a full group, a long source, and a group on very many interfaces."""

import ipaddress
import json
import random

from commands import Samples
from processes import require, serve

GROUPS = 100
INTERFACES = 50_000
RANGES = 10_000


def long_list(binary: str, entries: int, repeats: int) -> Samples:
    with serve(binary, 4 * GROUPS, GROUPS, f"--entries={entries}", "--quota=1003") as account:
        snapshot = str(account.scratch / "snapshot.json")
        # A snapshot holds the entries of the lists in use, so one rule has to use the new one.
        account.sgtui("add", "group-0", "out tcp 1 new", "--apply", "--yes")
        account.sgtui("snapshot", snapshot)
        for _ in range(repeats):
            result = account.sgtui("--snapshot", snapshot, "replace", "old", "new", "--output", "json")
            require(json.loads(result.output.read_bytes())["staged"] == GROUPS, "not every group was edited")
            yield f"list of {entries}", result.seconds


def full_group(binary: str, rules: int, repeats: int) -> Samples:
    with serve(binary, 1, 1, f"--quota={rules}") as account:
        snapshot, file = str(account.scratch / "snapshot.json"), account.scratch / "rules.toml"
        old, new = ([f"10.{side}.{host // 250}.{host % 250}" for host in range(rules)] for side in (1, 2))
        # The expiry is a tag, so no rule can be changed in place.
        account.sgtui("add", "group-0", f"in https {','.join(old)}", "--for", "1d", "--apply", "--yes")
        account.sgtui("snapshot", snapshot)
        lines = json.dumps(["out all 0.0.0.0/0", *(f"in https {peer}" for peer in new)])
        file.write_text(f'version = 1\n[[group]]\nname = "group-0"\nmode = "exact"\nrules = {lines}\n')
        for _ in range(repeats):
            result = account.sgtui("--snapshot", snapshot, "plan", "-f", str(file), "--output", "json")
            require(len(json.loads(result.output.read_bytes())["changes"]) == 2 * rules, "not every rule was swapped")
            yield f"swap of {rules}", result.seconds


def many_ranges(binary: str, repeats: int) -> Samples:
    with serve(binary, 1, 1, "--quota=60") as served:
        account = served.in_one_home()
        snapshot, source = str(account.scratch / "snapshot.json"), account.scratch / "ranges.txt"
        hosts = random.Random(0).sample(range(1 << 24), RANGES)
        source.write_text("\n".join(str(ipaddress.IPv4Address("10.0.0.0") + host) for host in hosts))
        account.sgtui("snapshot", snapshot)
        offline = ("--snapshot", snapshot, "--output", "json")
        commands = {
            "follow": ("follow", "group-0", "in https", str(source), "--fit=60"),
            "compact": ("compact", "group-0", "--fit=60"),
        }
        for _ in range(repeats):
            for name, command in commands.items():
                if name == "compact":
                    account.sgtui(*offline, "add", "group-0", f"in https @{source}")
                result = account.sgtui(*offline, *command)
                require(0 < json.loads(result.output.read_bytes())["staged"] <= 60, "the ranges do not fit")
                account.sgtui(*offline, "discard")
                yield name, result.seconds


def crowded_group(binary: str, repeats: int) -> Samples:
    with serve(binary, 40, 10, f"--interfaces={INTERFACES}") as account:
        for repeat in range(repeats):
            yield "crowded", account.sgtui("add", "group-0", f"in https 10.250.0.{repeat}", "--apply", "--yes").seconds


def samples(binary: str, repeats: int) -> Samples:
    for size in (100, 1000):
        yield from long_list(binary, size, repeats)
        yield from full_group(binary, size, repeats)
    yield from many_ranges(binary, repeats)
    yield from crowded_group(binary, repeats)
