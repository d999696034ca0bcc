"""Times sgtui beside the AWS CLI against the stand-in on loopback, and prints Markdown tables."""

import argparse
import os
import platform
import sys
import time
from collections import defaultdict
from importlib.metadata import version
from statistics import median

import commands
import console
import fleet
import flows
import limits
import paths
import policy
import report
import terraform
from processes import LATENCY_MS, Account, Failure, require, serve

GROUPS_BY_RULES = {10_000: 500, 100_000: 2_500, 1_000_000: 10_000}
LARGEST = max(GROUPS_BY_RULES)
PARTS = ("limits", "paths", "policy", "terraform", "fleet", "flows")


def samples(account: Account, repeats: int, is_full: bool) -> commands.Samples:
    is_shortened = account.rules == LARGEST and not is_full
    ids = commands.group_ids(account)
    # From the middle, so that the order of loading cannot favour it.
    name = f"group-{account.groups // 2 + 1}"
    # Untimed, so that neither program is first read from the disk while it is measured.
    list(commands.cli_group(account, ids[name]))

    for _ in range(repeats):
        yield from commands.listing(account)
    if not is_shortened:
        yield from commands.cli_listing(account)
    for _ in range(repeats):
        yield from commands.cli_group(account, ids[name])
        yield from console.cold_start(account, name, ids[name])
    yield from console.loaded(account, name, repeats)
    yield from commands.offline(account, list(ids.values()), repeats)
    # Last, because these change the number of rules.
    for repeat in range(repeats):
        yield from commands.fixes(account, name, ids[name], repeat)
    commands.require_fixes(account, name, ids[name], repeats)


def medians(found: commands.Samples) -> report.Figures:
    taken: defaultdict[str, list[float]] = defaultdict(list)
    for key, value in found:
        taken[key].append(value)
    return {key: median(values) for key, values in taken.items()}


def measure(binary: str, rules: int, repeats: int, is_full: bool) -> report.Figures:
    print(f"Measuring {rules:,} rules...", end=" ", file=sys.stderr, flush=True)
    started = time.perf_counter()
    with serve(binary, rules, GROUPS_BY_RULES[rules]) as account:
        figures = medians(samples(account, repeats, is_full))
    print(f"{time.perf_counter() - started:.0f} s", file=sys.stderr)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    sizes = list(GROUPS_BY_RULES)
    parser.add_argument("--sizes", type=int, nargs="*", choices=sizes, default=sizes, help="rules (default: all)")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="the other tables (default: all)")
    # More repeats would fill the group that takes the fixes.
    parser.add_argument(
        "--repeats", type=int, choices=range(1, 31), default=3, metavar="N", help="runs for each median (default: 3)"
    )
    parser.add_argument(
        "--full",
        action="store_true",
        help=f"at {LARGEST:,} rules, list with the AWS CLI too; load 100,000,000 flow records too",
    )
    arguments = parser.parse_args()

    require(sys.platform == "linux", "CPU time and memory are read in ways that only Linux has")
    binary = os.path.abspath(os.environ.get("SGTUI_BIN", ""))
    require(os.path.isfile(binary) and os.access(binary, os.X_OK), "SGTUI_BIN must be the path of the sgtui binary")
    figures: dict[int, report.Figures] = {}
    try:
        for rules in sorted(set(arguments.sizes)):
            figures[rules] = measure(binary, rules, arguments.repeats, arguments.full)
    finally:
        # A failure at one size should not cost the figures of the smaller ones.
        if figures:
            once = "the AWS CLI's listing is measured once"
            print(
                f"{platform.machine()}, {os.cpu_count()} cores, AWS CLI {version('awscli')}, {LATENCY_MS} ms a request."
            )
            print(f"Medians of {arguments.repeats}; {once}. In brackets: times faster than the AWS CLI.\n")
            print(report.render(figures), end="\n\n")
    if "limits" in arguments.parts:
        print(report.render_limits(medians(limits.samples(binary, arguments.repeats))), end="\n\n")
    if "paths" in arguments.parts:
        print(report.render_paths(medians(paths.samples(binary, arguments.repeats))), end="\n\n")
    if "policy" in arguments.parts:
        print(report.render_policy(medians(policy.samples(binary, arguments.repeats))), end="\n\n")
    if "terraform" in arguments.parts:
        print(report.render_terraform(medians(terraform.samples(binary, arguments.repeats))), end="\n\n")
    if "fleet" in arguments.parts:
        print(report.render_fleet(medians(fleet.samples(binary, arguments.repeats))), end="\n\n")
    if "flows" in arguments.parts:
        print(report.render_flows(medians(flows.samples(binary, arguments.repeats, arguments.full))), end="\n\n")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
