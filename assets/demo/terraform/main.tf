# The payments team's security groups. The other groups of the demo are in no code.

variable "vpc_id" {
  default = "vpc-0a1b2c3d4e5f60001"
}

locals {
  ledger_api = "sg-01649d8f7165a3839"
}

resource "aws_security_group" "gateway" {
  name        = "payments-platform-prod-gateway-alb"
  description = "Public entry to the payments API"
  vpc_id      = var.vpc_id
  tags        = { team = "payments", env = "prod", ManagedBy = "terraform" }

  # Merchants call us from anywhere.
  ingress {
    description      = "merchants"
    protocol         = "tcp"
    from_port        = 443
    to_port          = 443
    cidr_blocks      = ["0.0.0.0/0"]
    ipv6_cidr_blocks = ["::/0"]
  }

  egress {
    description     = "targets"
    protocol        = "tcp"
    from_port       = 8443
    to_port         = 8443
    security_groups = [local.ledger_api]
  }
}

resource "aws_security_group" "ledger_db" {
  name        = "payments-platform-prod-ledger-db"
  description = "Ledger database"
  vpc_id      = var.vpc_id
  tags        = { team = "payments", env = "prod", ManagedBy = "terraform" }
}

resource "aws_vpc_security_group_ingress_rule" "ledger_db" {
  for_each = {
    "ledger API"   = local.ledger_api
    "read replica" = "sg-052b8cc6a14ef3063"
    "settlement"   = "sg-08f27bfdd1384288d"
  }

  security_group_id            = aws_security_group.ledger_db.id
  description                  = each.key
  ip_protocol                  = "tcp"
  from_port                    = 5432
  to_port                      = 5432
  referenced_security_group_id = each.value
}
