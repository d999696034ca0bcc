"""Measures reading a Terraform state and a plan of 200 MB."""

import json
from pathlib import Path
from typing import Any

from commands import Samples
from processes import require, serve

SIZE = 200_000_000
RULES = 20_000


def resources() -> list[tuple[str, str, dict[str, Any]]]:
    """Rules, and enough instances with a script each to make up the size."""
    rule = {"security_group_id": "sg-0123abcd", "ip_protocol": "tcp", "cidr_ipv4": "10.0.0.0/8"}
    rules = [rule | {"id": f"sgr-{port:017x}", "from_port": port, "to_port": port} for port in range(RULES)]
    instance = {f"attribute_{number}": f"value {number}" for number in range(60)} | {"user_data": "x" * 1000}
    found = [("aws_vpc_security_group_ingress_rule", f"rule_{index}", own) for index, own in enumerate(rules)]
    count = SIZE // len(json.dumps(instance))
    return found + [("aws_instance", f"host_{index}", instance) for index in range(count)]


def write_files(folder: Path) -> None:
    (folder / "main.tf").write_text('variable "unused" {}\n')
    state, changes = [], []
    for kind, name, attributes in resources():
        names = {"mode": "managed", "type": kind, "name": name}
        state.append(names | {"instances": [{"attributes": attributes}]})
        changes.append(names | {"address": f"{kind}.{name}", "change": {"actions": ["no-op"], "before": attributes}})
    (folder / "terraform.tfstate").write_text(json.dumps({"version": 4, "resources": state}))
    (folder / "plan.json").write_text(json.dumps({"format_version": "1.2", "resource_changes": changes}))


def samples(binary: str, repeats: int) -> Samples:
    with serve(binary, 10, 1) as account:
        write_files(account.scratch)
        commands = {
            "state": ("--code", str(account.scratch), "list"),
            "plan": ("review", str(account.scratch / "plan.json")),
        }
        for _ in range(repeats):
            for name, command in commands.items():
                result = account.sgtui(*command, "--output", "json")
                require(json.loads(result.output.read_bytes()), f"the {name} gave no answer")
                yield name, result.seconds
                yield f"{name} memory", result.peak_bytes
