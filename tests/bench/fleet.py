"""One query over an organisation, beside a loop over the AWS CLI."""

import resource
from statistics import mean

from commands import Samples, require_rules
from processes import Account, cpu_seconds, serve

REGIONS = 17
ACCOUNTS = 40
# In each site, which makes 30,600 rules in all.
GROUPS, RULES = 5, 45
OPEN_FILES = 256
CLI_SAMPLE = 12


def query(account: Account, accounts: int) -> Samples:
    before = cpu_seconds(account.server_pid)
    result = account.sgtui("list", "dir:in", "is:world", "--org=audit", "--all-regions", "--output=json")
    yield f"{accounts} server", cpu_seconds(account.server_pid) - before
    require_rules(result, "rule_id", accounts * REGIONS)
    yield f"{accounts} accounts", result.seconds
    yield f"{accounts} memory", result.peak_bytes


def cli_loop(account: Account) -> Samples:
    """It is let off signing in to each account and listing its regions."""
    results = [account.ec2("describe-security-group-rules") for _ in range(CLI_SAMPLE)]
    require_rules(results[-1], "SecurityGroupRuleId", RULES)
    yield "cli loop", mean(result.seconds for result in results) * ACCOUNTS * REGIONS


def samples(binary: str, repeats: int) -> Samples:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    for accounts in (ACCOUNTS, 10 * ACCOUNTS):
        with serve(binary, RULES, GROUPS, f"--org-size={accounts}", f"--region-count={REGIONS}") as account:
            if accounts == ACCOUNTS:
                yield from cli_loop(account)
            resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, limits[1]))
            try:
                for _ in range(repeats):
                    yield from query(account, accounts)
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, limits)
