"""Makes up groups in every style of Terraform code, and edits to make to them by hand."""

import json
import random
from dataclasses import dataclass

STYLES = ["inline", "empty", "ignored", "dynamic", "local", "older", "newer", "each", "count", "exclusive", "module"]
EDITS = ["add", "add-to-port", "add-group", "add-icmp", "remove", "port", "peer", "describe", "remake"]

COMMON = """
provider "aws" {
  region                  = "us-east-1"
  skip_metadata_api_check = true
}

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_security_group" "client" {
  name   = "client"
  vpc_id = aws_vpc.main.id
}
"""

# moto loses a prefix list's name when its entries change.
OTHERS = """
resource "aws_vpc" "other" {
  cidr_block = "10.250.0.0/16"
}

resource "aws_subnet" "other" {
  count      = 2
  vpc_id     = aws_vpc.other.id
  cidr_block = "10.250.${count.index}.0/24"
}

resource "aws_network_acl" "inline" {
  vpc_id     = aws_vpc.other.id
  subnet_ids = [aws_subnet.other[0].id]

  ingress {
    rule_no    = 100
    action     = "allow"
    protocol   = "-1"
    from_port  = 0
    to_port    = 0
    cidr_block = "0.0.0.0/0"
  }

  lifecycle {
    ignore_changes = [tags]
  }
}

resource "aws_network_acl" "separate" {
  vpc_id     = aws_vpc.other.id
  subnet_ids = [aws_subnet.other[1].id]

  lifecycle {
    ignore_changes = [tags]
  }
}

resource "aws_network_acl_rule" "separate" {
  network_acl_id = aws_network_acl.separate.id
  rule_number    = 100
  rule_action    = "allow"
  protocol       = "-1"
  cidr_block     = "0.0.0.0/0"
}

resource "aws_ec2_managed_prefix_list" "inline" {
  name           = "inline-list"
  address_family = "IPv4"
  max_entries    = 5

  entry {
    cidr = "198.51.100.0/24"
  }

  lifecycle {
    ignore_changes = [name]
  }
}

resource "aws_ec2_managed_prefix_list" "separate" {
  name           = "separate-list"
  address_family = "IPv4"
  max_entries    = 5

  lifecycle {
    ignore_changes = [name]
  }
}

resource "aws_security_group" "other" {
  for_each = toset(["attached", "spare"])
  name     = each.key
  vpc_id   = aws_vpc.other.id
}

resource "aws_network_interface" "other" {
  subnet_id       = aws_subnet.other[0].id
  security_groups = [aws_security_group.other["attached"].id]
}

output "vpc" {
  value = aws_vpc.other.id
}

output "interface" {
  value = aws_network_interface.other.id
}
"""

MODULE = """
variable "name" {}
variable "vpc_id" {}
variable "port" {}
variable "ranges" {}

resource "aws_security_group" "this" {
  name   = var.name
  vpc_id = var.vpc_id

  ingress {
    protocol    = "tcp"
    from_port   = var.port
    to_port     = var.port
    cidr_blocks = var.ranges
  }
}
"""


@dataclass(frozen=True)
class Case:
    """A group that allows one port from two ranges."""

    name: str
    style: str
    edits: list[str]
    port: int
    ranges: list[str]

    def traffic(self, indent: str, protocol: str = "protocol") -> str:
        arguments = {protocol: '"tcp"', "from_port": self.port, "to_port": self.port}
        return "".join(f"{indent}{name} = {value}\n" for name, value in arguments.items())

    def group(self, body: str = "") -> str:
        heading = f'resource "aws_security_group" "{self.name}"'
        return f'{heading} {{\n  name = "{self.name}"\n  vpc_id = aws_vpc.main.id\n{body}}}\n'

    def inline(self, ranges: str) -> str:
        return (
            f"\n  # A comment that must stay.\n  ingress {{\n{self.traffic('    ')}    cidr_blocks = {ranges}\n  }}\n"
        )

    def newer(self, suffix: str, peer: str, loop: str = "") -> str:
        heading = f'resource "aws_vpc_security_group_ingress_rule" "{self.name}{suffix}"'
        group = f"  security_group_id = aws_security_group.{self.name}.id\n"
        return f"\n{heading} {{\n{loop}{group}{self.traffic('  ', 'ip_protocol')}  cidr_ipv4 = {peer}\n}}\n"

    def code(self) -> str:
        name, ranges = self.name, json.dumps(self.ranges)
        group_id = f"  security_group_id = aws_security_group.{name}.id\n"
        local = f"locals {{\n  {name} = {ranges}\n}}\n\n"
        both = "".join(self.newer(f"_{index}", json.dumps(net)) for index, net in enumerate(self.ranges))
        content = f"    content {{\n{self.traffic('      ')}      cidr_blocks = [ingress.value]\n    }}\n"
        older = f'  type = "ingress"\n{group_id}{self.traffic("  ")}  cidr_blocks = {ranges}\n'
        ids = ", ".join(f"aws_vpc_security_group_ingress_rule.{name}_{index}.id" for index in range(2))
        exclusive = f"{group_id}  ingress_rule_ids = [{ids}]\n  egress_rule_ids = []\n"
        call = f'  source = "./module"\n  name = "{name}"\n  vpc_id = aws_vpc.main.id\n  port = {self.port}\n'
        return {
            "inline": self.group(self.inline(ranges)),
            "empty": self.group("  ingress = []\n"),
            "ignored": self.group(self.inline(ranges) + "  lifecycle {\n    ignore_changes = [ingress]\n  }\n"),
            "dynamic": self.group(f'  dynamic "ingress" {{\n    for_each = {ranges}\n{content}  }}\n'),
            "local": local + self.group(self.inline(f"local.{name}")),
            "older": self.group() + f'\nresource "aws_security_group_rule" "{name}" {{\n{older}}}\n',
            "newer": self.group() + both,
            "each": self.group() + self.newer("", "each.value", f"  for_each = toset({ranges})\n"),
            "count": local
            + self.group()
            + self.newer("", f"local.{name}[count.index]", f"  count = length(local.{name})\n"),
            "exclusive": self.group()
            + both
            + f'\nresource "aws_vpc_security_group_rules_exclusive" "{name}" {{\n{exclusive}}}\n',
            "module": f'module "{name}" {{\n{call}  ranges = {ranges}\n}}\n',
        }[self.style]


def make_up(count: int, seed: int) -> list[Case]:
    """The first 99 cases pair each style with each edit. A third of all cases get a second edit."""
    dice = random.Random(seed)
    cases = []
    for number in range(count):
        edits = [EDITS[number % len(EDITS)]]
        if dice.random() < 1 / 3:
            edits.append(dice.choice(EDITS[:4]))
        ranges = [f"10.{dice.randrange(1, 100)}.{index}.0/24" for index in range(2)]
        cases.append(Case(f"case{number}x", STYLES[number % len(STYLES)], edits, dice.randrange(7000, 7900), ranges))
    return cases
