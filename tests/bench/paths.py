"""Measures `reach` and `exposed` in accounts of many VPCs, which a transit gateway joins."""

import json

from commands import Samples
from processes import Account, require, serve

# The large account has ten times as much of everything.
SCALES = {"small": 1, "large": 10}
RULES, GROUPS, VPCS, INTERFACES = 10_000, 250, 10, 2_000


def reach(account: Account, expected: str, *question: str) -> float:
    result = account.sgtui("reach", *question, "--output", "json")
    answer = json.loads(result.output.read_bytes())["answer"]
    require(answer == expected, f"reach {' '.join(question)} gave {answer}")
    return result.seconds


def of_account(account: Account, vpcs: int, repeats: int) -> Samples:
    snapshot = str(account.scratch / "snapshot.json")
    target = f"group-{account.groups - 2}"
    account.sgtui("add", target, "in tcp 7000 10.0.0.0/16", "--apply", "--yes")
    account.sgtui("snapshot", snapshot)
    for repeat in range(repeats):
        yield "reach", reach(account, "yes", "group-1", target, "tcp", "7000")
        yield "reach balancer", reach(account, "yes", "internet", "balancer-3", "https")

        result = account.sgtui("--snapshot", snapshot, "exposed", "--output", "json")
        balancers = {row["via"] for row in json.loads(result.output.read_bytes()) if row["via"]}
        require(len(balancers) == vpcs, "not every load balancer exposes its targets")
        yield "exposed", result.seconds

        yield "add", account.sgtui("add", target, f"in https 10.250.0.{repeat}", "--apply", "--yes").seconds


def samples(binary: str, repeats: int) -> Samples:
    for size, scale in SCALES.items():
        network = (f"--vpcs={VPCS * scale}", f"--interfaces={(INTERFACES - GROUPS) * scale}")
        with serve(binary, RULES * scale, GROUPS * scale, *network) as account:
            for key, value in of_account(account, VPCS * scale, repeats):
                yield f"{size} {key}", value
