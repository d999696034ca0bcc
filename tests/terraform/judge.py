"""Checks next_apply against what terraform apply then does, and backport against terraform plan."""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from cases import COMMON, MODULE, OTHERS, Case, make_up

Row = dict[str, Any]


class Bench:
    """A temporary home, made-up credentials and moto on loopback."""

    def __init__(self, home: Path, port: int) -> None:
        self.home = home
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "AWS_ACCESS_KEY_ID": "judge",
            "AWS_SECRET_ACCESS_KEY": "judge",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "CHECKPOINT_DISABLE": "1",
        }

    def run(self, *command: str, codes: tuple[int, ...] = (0,)) -> str:
        done = subprocess.run(command, cwd=self.home, env=self.environment, capture_output=True, text=True, check=False)
        if done.returncode not in codes:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return done.stdout

    def sgtui(self, *arguments: str, codes: tuple[int, ...] = (0,)) -> str:
        return self.run(os.environ["SGTUI_BIN"], *arguments, codes=codes)

    def terraform(self, folder: str, *arguments: str, codes: tuple[int, ...] = (0,)) -> str:
        return self.run("terraform", f"-chdir={folder}", *arguments, codes=codes)

    def rules(self, *flags: str) -> list[Row]:
        return list(json.loads(self.sgtui(*flags, "list", "--output", "json")))


def edit_by_hand(bench: Bench, cases: list[Case]) -> None:
    rules = bench.rules()
    removed_for_a_while = []
    for case in cases:
        own = [rule for rule in rules if rule["group_name"] == case.name]
        for edit in dict.fromkeys(case.edits if own else ["add"]):
            rule_id, peer = (own[0]["rule_id"], own[0]["peer"]) if own else ("", "")
            command = {
                "add": ["add", case.name, 'in tcp 9000 10.200.0.0/24 "INC-42"'],
                "add-to-port": ["add", case.name, f"in tcp {case.port} 10.201.0.0/24"],
                "add-group": ["add", case.name, "in tcp 9001 client"],
                "add-icmp": ["add", case.name, "in icmp 8 10.202.0.0/24"],
                "remove": ["remove", rule_id],
                "remake": ["remove", rule_id],
                "port": ["edit", rule_id, f"in tcp 7999 {peer}"],
                "peer": ["edit", rule_id, f"in tcp {case.port} 10.203.0.0/24"],
                "describe": ["edit", rule_id, "--description", "by hand"],
            }[edit]
            bench.sgtui(*command)
            if edit == "remake":
                removed_for_a_while.append({"name": case.name, "rules": [f"in tcp {case.port} {peer}"]})
    bench.sgtui("apply", "--yes", "--accept-risk")
    for group in removed_for_a_while:
        bench.sgtui("add", str(group["name"]), *group["rules"])
    bench.sgtui("apply", "--yes", "--accept-risk")


def case_in(text: str) -> str:
    found = re.search(r"case\d+x", text)
    return found[0] if found else text


def rules_in(group: Row) -> set[tuple[Any, ...]]:
    return {(own["from_port"], own["description"] or "", net) for own in group["ingress"] for net in own["cidr_blocks"]}


def edit_other_resources(bench: Bench) -> set[str]:
    """Returns the addresses of the resources that the review says will undo their edit."""
    state = json.loads(bench.terraform("code", "output", "-json"))
    for name in ("inline-list", "separate-list"):
        bench.sgtui("prefix-list", "add", name, "192.0.2.0/24")
    bench.sgtui("block", "203.0.113.66", "--vpc", state["vpc"]["value"])
    bench.sgtui("attach", state["interface"]["value"], "spare")
    findings = json.loads(bench.sgtui("--code", "code", "plan", "--output", "json"))["findings"]
    bench.sgtui("apply", "--yes", "--accept-risk")
    warnings = " ".join(finding["message"] for finding in findings if finding["code"] == "undone-by-code")
    return set(re.findall(r"(?:because of|The resource is) (\S+)", warnings))


def judge_backport(bench: Bench, cases: dict[str, Case]) -> list[str]:
    shutil.copytree(bench.home / "code", bench.home / "patched", symlinks=True)
    command = ("--code", "patched", "backport", "--write", "--all-environments", "--output", "json")
    result = json.loads(bench.sgtui(*command, codes=(0, 3)))
    by_hand = {case_in(step["message"]) for step in result["manual"]}
    print(f"backport left {len(by_hand)} cases to the user: {dict(Counter(cases[name].style for name in by_hand))}")
    (bench.home / "backport.json").write_text(json.dumps(result))
    faults = []
    if bench.sgtui("--code", "patched", "backport", codes=(0, 3)):
        faults.append("a second backport has a patch too")
    if "\n-  # A comment" in result["patch"]:
        faults.append("the patch removes a comment")
    bench.terraform("patched", "fmt", "-check", "-diff", "-recursive")
    bench.terraform("patched", "plan", "-out=plan", "-parallelism=4")
    for change in json.loads(bench.terraform("patched", "show", "-json", "plan"))["resource_changes"]:
        name = case_in(change["address"])
        if change["change"]["actions"] == ["no-op"] or name in by_hand:
            continue
        if "module." in change["address"] and rules_in(change["change"]["before"]) == rules_in(
            change["change"]["after"]
        ):
            print(f"the plan regroups the rules of {change['address']}, and changes none")
        else:
            faults.append(f"after backport, {change['address']} has {change['change']['actions']}: {cases.get(name)}")
    return faults


def record(bench: Bench, predicted: list[Row]) -> None:
    """Saves what the tests without Terraform go by. It is of use only if the judge then finds no fault."""
    folder = bench.home / "recorded"
    shutil.copytree(bench.home / "code", folder, ignore=shutil.ignore_patterns(".terraform*", "*.backup"))
    bench.terraform("code", "plan", "-out=plan", "-parallelism=4")
    (folder / "plan.json").write_text(bench.terraform("code", "show", "-json", "plan"))
    (folder / "next_apply.json").write_text(json.dumps({rule["rule_id"]: rule["next_apply"] for rule in predicted}))
    bench.sgtui("snapshot", str(folder / "snapshot.json"))


def judge_next_apply(bench: Bench, cases: dict[str, Case], undoing: set[str]) -> list[str]:
    predicted = [rule for rule in bench.rules("--code", "code") if rule["group_name"] in cases]
    record(bench, predicted)
    log = bench.terraform("code", "apply", "-auto-approve", "-json", "-parallelism=4", codes=(0, 1))
    events = [json.loads(line) for line in log.splitlines()]
    changed = {event["hook"]["resource"]["addr"] for event in events if event["type"] == "apply_complete"}
    failed = {case_in(event["hook"]["resource"]["addr"]) for event in events if event["type"] == "apply_errored"}

    def content(rule: Row) -> tuple[Any, ...]:
        return tuple(rule[field] for field in ("group_name", "protocol", "from_port", "to_port", "peer", "description"))

    after = {content(rule) for rule in bench.rules()}
    doomed = {rule["group_name"] for rule in predicted if rule["next_apply"] == "fails"}
    faults = [
        f"only one of sgtui and Terraform says that it fails: {cases.get(name, name)}" for name in doomed ^ failed
    ]
    others = {address for address in changed if "case" not in address}
    faults += [f"only one of sgtui and Terraform says that {address} changes" for address in others ^ undoing]
    for rule in predicted:
        # What else happens to a group depends on the order of the calls before the one that fails.
        is_judged = rule["next_apply"] != "unknown" and rule["group_name"] not in failed
        # moto keeps a description that a call leaves out, so Terraform's own log has to show that revert.
        is_kept = content(rule) in after and not (rule["next_apply"] == "reverts" and rule["code_address"] in changed)
        if is_judged and (rule["next_apply"] == "keeps") != is_kept:
            faults.append(f"{rule['next_apply']} was wrong for {content(rule)}: {cases[rule['group_name']]}")
    print(f"next_apply of {len(predicted)} rules: {dict(Counter(rule['next_apply'] for rule in predicted))}")
    return faults


def judge(bench: Bench, cases: list[Case]) -> list[str]:
    (bench.home / "code/module").mkdir(parents=True)
    (bench.home / "code/main.tf").write_text(COMMON + OTHERS)
    (bench.home / "code/module/main.tf").write_text(MODULE)
    for case in cases:
        (bench.home / f"code/{case.name}.tf").write_text(case.code())
    bench.terraform("code", "fmt", "-recursive")
    bench.terraform("code", "init", f"-plugin-dir={os.environ['TERRAFORM_PLUGINS']}")
    bench.terraform("code", "apply", "-auto-approve", "-parallelism=4")
    edit_by_hand(bench, cases)
    undoing = edit_other_resources(bench)
    by_name = {case.name: case for case in cases}
    return judge_backport(bench, by_name) + judge_next_apply(bench, by_name, undoing)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/terraform/run", description=__doc__)
    parser.add_argument("--cases", type=int, default=110)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy the code and the states here afterwards")
    arguments = parser.parse_args()

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        bench = Bench(Path(home), port)
        server = ["moto_server", "-H", "127.0.0.1", "-p", str(port)]
        with subprocess.Popen(server, env=bench.environment, stderr=subprocess.DEVNULL) as moto:
            try:
                while moto.poll() is None and not is_listening(port):
                    time.sleep(0.2)
                faults = judge(bench, make_up(arguments.cases, arguments.seed))
            finally:
                moto.kill()
                if arguments.keep:
                    shutil.copytree(home, arguments.keep, symlinks=True, dirs_exist_ok=True)
    print(*faults, f"{arguments.cases} cases, {len(faults)} faults", sep="\n")
    sys.exit(1 if faults else 0)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    main()
