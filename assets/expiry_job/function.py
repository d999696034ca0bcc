"""Removes the security group rules and the blocks that sgtui made temporary, once their time is up.

The tags are the only record. Each rule and each block is removed on its own, so one failure holds up no other.
"""

from __future__ import annotations

import ipaddress
import random
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

if TYPE_CHECKING:
    from types_boto3_ec2.client import EC2Client
    from types_boto3_ec2.type_defs import (
        FilterTypeDef,
        NetworkAclEntryTypeDef,
        NetworkAclTypeDef,
        SecurityGroupRuleTypeDef,
        TagTypeDef,
    )

EXPIRES_TAG = "sgtui:expires"
BLOCK_TAG_PREFIX = "sgtui:block:"
PAGE_SIZE = 1000
CONFIG = Config(connect_timeout=5, read_timeout=15, retries={"mode": "standard", "max_attempts": 4})

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Context(Protocol):
    invoked_function_arn: str


class Task(NamedTuple):
    name: str
    run: Callable[[], None]


class Block(NamedTuple):
    network: Network
    # The ACL rule's number, by "in" and "out".
    numbers: dict[str, int]
    until: datetime | None


def tags_by_key(tags: Sequence[TagTypeDef]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in tags}


def parse_time(text: str) -> datetime:
    time = datetime.fromisoformat(text.upper())
    if time.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone")
    return time


def is_over(time: datetime | None) -> bool:
    return time is not None and time <= datetime.now(UTC)


def find_rules(ec2: EC2Client, wanted: FilterTypeDef) -> Iterator[SecurityGroupRuleTypeDef]:
    paginator = ec2.get_paginator("describe_security_group_rules")
    for page in paginator.paginate(Filters=[wanted], PaginationConfig={"PageSize": PAGE_SIZE}):
        yield from page["SecurityGroupRules"]


def is_rule_overdue(rule: SecurityGroupRuleTypeDef) -> bool:
    expiry = tags_by_key(rule.get("Tags", [])).get(EXPIRES_TAG)
    return expiry is not None and is_over(parse_time(expiry))


def expire_rule(ec2: EC2Client, listed: SecurityGroupRuleTypeDef) -> None:
    if not is_rule_overdue(listed):
        return
    rule_id = listed["SecurityGroupRuleId"]
    # Someone may have extended it since it was listed.
    for rule in find_rules(ec2, {"Name": "security-group-rule-id", "Values": [rule_id]}):
        if rule["SecurityGroupRuleId"] != rule_id or not is_rule_overdue(rule):
            continue
        if rule["IsEgress"]:
            ec2.revoke_security_group_egress(GroupId=rule["GroupId"], SecurityGroupRuleIds=[rule_id])
        else:
            ec2.revoke_security_group_ingress(GroupId=rule["GroupId"], SecurityGroupRuleIds=[rule_id])
        print(f"Removed {rule_id} from {rule['GroupId']}")


def rule_tasks(ec2: EC2Client, account: str) -> Iterator[Task]:
    for rule in find_rules(ec2, {"Name": "tag-key", "Values": [EXPIRES_TAG]}):
        # Only its owner can change a group that another account shares.
        if rule.get("GroupOwnerId", account) == account:
            yield Task(f"the rule {rule['SecurityGroupRuleId']}", partial(expire_rule, ec2, rule))


def find_acls(ec2: EC2Client) -> Iterator[NetworkAclTypeDef]:
    paginator = ec2.get_paginator("describe_network_acls")
    for page in paginator.paginate(PaginationConfig={"PageSize": PAGE_SIZE}):
        yield from page["NetworkAcls"]


def parse_block(key: str, value: str) -> Block:
    """A value is a version, some name=value terms, and last a reason in free text."""
    version, *words = value.split(" why=")[0].split()
    if version != "v1":
        raise ValueError(f"the version {version!r} is unknown; deploy the template of a newer sgtui")
    terms = dict(word.split("=", 1) for word in words)
    if "by" not in terms or "since" not in terms:
        raise ValueError("the tag does not say who made the block, and when")
    return Block(
        network=ipaddress.ip_network(key.removeprefix(BLOCK_TAG_PREFIX)),
        numbers={direction: int(terms[direction]) for direction in ("in", "out") if direction in terms},
        until=parse_time(terms["until"]) if "until" in terms else None,
    )


def is_part_of(block: Block, entry: NetworkAclEntryTypeDef) -> bool:
    """The number alone is not enough, because someone may have put another ACL rule in its place."""
    direction = "out" if entry["Egress"] else "in"
    if entry["RuleNumber"] != block.numbers.get(direction):
        return False
    network = ipaddress.ip_network(entry.get("CidrBlock") or entry["Ipv6CidrBlock"], strict=False)
    return entry["RuleAction"] == "deny" and entry["Protocol"] == "-1" and network == block.network


def expire_block(ec2: EC2Client, acl_id: str, key: str, value: str) -> None:
    block = parse_block(key, value)
    if not is_over(block.until):
        return
    # Someone may have extended it since it was listed.
    for acl in ec2.describe_network_acls(NetworkAclIds=[acl_id])["NetworkAcls"]:
        if tags_by_key(acl.get("Tags", [])).get(key) != value:
            continue
        for entry in acl["Entries"]:
            if is_part_of(block, entry):
                ec2.delete_network_acl_entry(
                    NetworkAclId=acl_id, RuleNumber=entry["RuleNumber"], Egress=entry["Egress"]
                )
        # With the value given, EC2 leaves the tag of a block that someone has made anew.
        ec2.delete_tags(Resources=[acl_id], Tags=[{"Key": key, "Value": value}])
        print(f"Lifted the block of {block.network} in {acl_id}")


def block_tasks(ec2: EC2Client, account: str) -> Iterator[Task]:
    for acl in find_acls(ec2):
        acl_id = acl["NetworkAclId"]
        if acl.get("OwnerId", account) != account:
            continue
        for key, value in tags_by_key(acl.get("Tags", [])).items():
            if key.startswith(BLOCK_TAG_PREFIX):
                yield Task(f"the tag {key} of {acl_id}", partial(expire_block, ec2, acl_id, key, value))


def failure_of(task: Task) -> str | None:
    try:
        task.run()
    except Exception as error:  # noqa: BLE001 - whatever it is, the other tasks must go on
        # The machine that made it removes it too, and may have been first.
        if isinstance(error, ClientError) and error.response["Error"]["Code"].endswith(".NotFound"):
            return None
        return f"{task.name}: {error}"
    return None


def handler(_event: object, context: Context) -> None:
    ec2: EC2Client = boto3.client("ec2", config=CONFIG)
    account = context.invoked_function_arn.split(":")[4]

    tasks: list[Task] = []
    searches = [
        Task("the search for rules", lambda: tasks.extend(rule_tasks(ec2, account))),
        Task("the search for blocks", lambda: tasks.extend(block_tasks(ec2, account))),
    ]
    failures = [failure for search in searches if (failure := failure_of(search))]
    # If the time runs out, another task comes first in the next minute.
    random.shuffle(tasks)
    failures += [failure for task in tasks if (failure := failure_of(task))]

    # Failing sets off the alarm.
    if failures:
        raise RuntimeError("; ".join(failures))
    # sgtui looks for this line, to tell that the job is working.
    print("Round complete")
