"""Helps the tests of the expiry job, with boto3 as a client that shares nothing with sgtui.

Usage: expiry_job.py set-up | left | crowd | run TEMPLATE
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import boto3
import yaml

if TYPE_CHECKING:
    from types_boto3_ec2.type_defs import (
        CreateNetworkAclEntryRequestTypeDef,
        IpPermissionTypeDef,
        NetworkAclTypeDef,
        TagSpecificationTypeDef,
    )

Case = dict[str, Any]

CASES: list[Case] = json.loads(Path(__file__).with_name("expiry_cases.json").read_text())
ec2 = boto3.client("ec2")


def range_of(case: Case) -> str:
    number = CASES.index(case) + 1
    return f"2001:db8::{number:x}/128" if case.get("ipv6") else f"198.18.0.{number}/32"


def default_acl() -> "NetworkAclTypeDef":
    return next(acl for acl in ec2.describe_network_acls()["NetworkAcls"] if acl["IsDefault"])


def create_group(name: str) -> str:
    return ec2.create_security_group(GroupName=name, Description=name, VpcId=default_acl()["VpcId"])["GroupId"]


def add_rules(group: str, ranges: list[str], expiry: str | None, *, outbound: bool = False) -> None:
    permission: IpPermissionTypeDef = {"IpProtocol": "tcp", "FromPort": 81, "ToPort": 81}
    permission["IpRanges"] = [{"CidrIp": cidr} for cidr in ranges]
    tags: list[TagSpecificationTypeDef] = []
    if expiry is not None:
        tags.append({"ResourceType": "security-group-rule", "Tags": [{"Key": "sgtui:expires", "Value": expiry}]})
    if outbound:
        ec2.authorize_security_group_egress(GroupId=group, IpPermissions=[permission], TagSpecifications=tags)
    else:
        ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[permission], TagSpecifications=tags)


def add_block(acl: str, case: Case) -> None:
    number = CASES.index(case) + 1
    for egress in (False, True):
        entry: CreateNetworkAclEntryRequestTypeDef = {
            "NetworkAclId": acl,
            "RuleNumber": number,
            "Egress": egress,
            "Protocol": "-1",
            "RuleAction": "deny",
        }
        if case.get("ipv6"):
            entry["Ipv6CidrBlock"] = range_of(case)
        else:
            entry["CidrBlock"] = range_of(case)
        ec2.create_network_acl_entry(**entry)
    if case["block"] is not None:
        terms = case["block"].replace("=N", f"={number}")
        value = f"{terms} since=2019-01-01T00:00:00Z by=test why={case.get('why', 'a test')}"
        ec2.create_tags(Resources=[acl], Tags=[{"Key": f"sgtui:block:{range_of(case)}", "Value": value}])


def set_up() -> None:
    group = create_group("cases")
    acl = default_acl()["NetworkAclId"]
    for case in CASES:
        if "rule" in case:
            add_rules(group, [range_of(case)], case["rule"], outbound=case.get("outbound", False))
        else:
            add_block(acl, case)


def print_what_is_left() -> None:
    """Prints the names of the cases that still have a rule or an ACL rule."""
    pages = ec2.get_paginator("describe_security_group_rules").paginate()
    ranges = {rule.get("CidrIpv4") for page in pages for rule in page["SecurityGroupRules"]}
    ranges |= {entry.get("CidrBlock") or entry.get("Ipv6CidrBlock") for entry in default_acl()["Entries"]}
    print(json.dumps([case["name"] for case in CASES if range_of(case) in ranges]))


def crowd() -> None:
    """Adds more than a page of rules with time left."""
    for number in range(21):
        ranges = [f"198.19.{number}.{host}/32" for host in range(50)]
        add_rules(create_group(f"crowd-{number}"), ranges, "2999-01-01T00:00:00Z")


def run(template: str) -> None:
    """Runs the very code that the template has, as Lambda would."""
    code = yaml.safe_load(Path(template).read_text())["Resources"]["Function"]["Properties"]["Code"]["ZipFile"]
    module: dict[str, Any] = {"__name__": __name__}
    exec(code, module)  # noqa: S102
    account = boto3.client("sts").get_caller_identity()["Account"]
    module["handler"](
        {}, SimpleNamespace(invoked_function_arn=f"arn:aws:lambda:region:{account}:function:sgtui-expiry")
    )


match sys.argv[1:]:
    case ["set-up"]:
        set_up()
    case ["left"]:
        print_what_is_left()
    case ["crowd"]:
        crowd()
    case ["run", template]:
        run(template)
    case _:
        sys.exit(__doc__)
