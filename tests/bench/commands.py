"""Measures the commands, and the AWS CLI's equivalents. Each function yields named samples."""

import json
from collections.abc import Iterator
from pathlib import Path

from processes import Account, Result, cpu_seconds, require

Samples = Iterator[tuple[str, float]]
EDITS = 1000


def group_ids(account: Account) -> dict[str, str]:
    groups = json.loads(account.sgtui("groups", "--output", "json").output.read_bytes())
    require(len(groups) == account.groups, f"{len(groups)} groups were listed, not {account.groups}")
    return {group["group_name"]: group["group_id"] for group in groups}


def require_rules(result: Result, key: str, expected: int) -> None:
    """Counts by line, since parsing a million rules would take longer than listing them."""
    quoted = f'"{key}"'.encode()
    with result.output.open("rb") as lines:
        found = sum(line.count(quoted) for line in lines)
    require(found == expected, f"{found} of {key} were listed, not {expected}")


def listing(account: Account) -> Samples:
    before = cpu_seconds(account.server_pid)
    result = account.sgtui("list", "--output", "json")
    yield "list server", cpu_seconds(account.server_pid) - before
    require_rules(result, "rule_id", account.rules)
    yield "list", result.seconds
    yield "list memory", result.peak_bytes


def cli_listing(account: Account) -> Samples:
    result = account.ec2("describe-security-group-rules", "--page-size", "1000")
    require_rules(result, "SecurityGroupRuleId", account.rules)
    yield "cli list", result.seconds
    yield "cli list memory", result.peak_bytes


def cli_group(account: Account, group_id: str) -> Samples:
    result = account.ec2("describe-security-group-rules", "--filters", f"Name=group-id,Values={group_id}")
    require_rules(result, "SecurityGroupRuleId", account.rules // account.groups)
    yield "cli group", result.seconds


def fixes(account: Account, name: str, group_id: str, repeat: int) -> Samples:
    addresses = [f"10.250.{repeat}.{host}" for host in (1, 2, 3)]
    for label, group, address in zip(("add by ID", "add by name"), (group_id, name), addresses):
        yield label, account.sgtui("add", group, f"in tcp 443 {address}", "--apply", "--yes").seconds
    rule = ["--group-id", group_id, "--protocol", "tcp", "--port", "443", "--cidr", f"{addresses[2]}/32"]
    yield "cli add", account.ec2("authorize-security-group-ingress", *rule).seconds


def require_fixes(account: Account, name: str, group_id: str, repeats: int) -> None:
    result = account.ec2("describe-security-group-rules", "--filters", f"Name=group-id,Values={group_id}")
    added = result.output.read_text().count('/32"')
    require(added == 3 * repeats, f"{name} gained {added} rules, not {3 * repeats}")


def write_rules_file(path: Path, ids: list[str], edits: int) -> str:
    """Spreads the edits over as many groups as there are, since each group costs a payload."""
    text = "version = 1\n"
    for index, group_id in enumerate(ids[:edits]):
        numbers = range(index, edits, len(ids))
        rules = [f'in tcp 8443 172.16.{number // 250}.{number % 250 + 1} "edit {number}"' for number in numbers]
        text += f'[[group]]\nid = "{group_id}"\nmode = "additive"\nrules = {json.dumps(rules)}\n'
    path.write_text(text)
    return str(path)


def offline(account: Account, ids: list[str], repeats: int) -> Samples:
    """An empty plan only reads the snapshot, so what another command takes beyond it is that command's work."""
    snapshot = str(account.scratch / "snapshot.json")
    account.sgtui("snapshot", snapshot)

    def plan(edits: int) -> float:
        rules = write_rules_file(account.scratch / "rules.toml", ids, edits)
        result = account.sgtui("--snapshot", snapshot, "plan", "-f", rules, "--output", "json")
        planned = json.loads(result.output.read_bytes())
        in_payloads = sum(call["body"].count("CidrIp=") for call in planned["calls"])
        require(len(planned["changes"]) == in_payloads == edits, f"the plan does not hold {edits} edits")
        return result.seconds

    for _ in range(repeats):
        baseline = plan(0)
        yield "baseline", baseline
        yield "plan", plan(EDITS) - baseline
        audit = account.sgtui("--snapshot", snapshot, "audit")
        require(b"open-to-world" in audit.output.read_bytes(), "the audit missed the rules open to the world")
        yield "audit", audit.seconds - baseline
