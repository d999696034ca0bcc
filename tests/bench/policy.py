"""Measures what a large policy adds to a review and to typing, in an account of 100,000 rules."""

from pathlib import Path

from commands import Samples
from console import BACKSPACE, RULE_TEXT, header, p99
from paths import GROUPS, INTERFACES, RULES, VPCS
from processes import Account, require, serve
from terminal import Terminal

SCALE = 10
SECTIONS = 50
QUERIES = (
    "dir:in port:{port} !within:10.0.0.0/8",
    "dir:in port:{port} is:world",
    "group:group-{number} port:{port}",
    "dir:out port:{port} tag:team=payments",
    "port:{port} legacy",
)


def write_policy(path: Path) -> str:
    """Each expectation has ends of its own, so that a hundred groups and their interfaces are read."""
    text = "version = 1\n"
    for number in range(SECTIONS):
        query = QUERIES[number % len(QUERIES)].format(port=20_000 + number, number=number)
        text += f'[[forbid]]\nquery = "{query}"\n'
        ends = f'from = "group-{number + 1}"\nto = "group-{number + 1001}"'
        text += f'[[expect]]\n{ends}\ntraffic = "tcp 7000"\nanswer = "no"\n'
    path.write_text(text)
    return str(path)


def review(account: Account, *flags: str) -> float:
    result = account.sgtui(*flags, "plan")
    is_judged = b"pass the policy" in result.output.read_bytes()
    require(is_judged == bool(flags), f"the policy was not checked as expected:\n{result.output.read_text()}")
    return result.seconds


def typing(account: Account, *flags: str) -> float:
    def has_loaded(screen: str) -> bool:
        return RULE_TEXT in screen and "loading" not in header(screen)

    with Terminal([account.binary, *flags, "group-1001"], account.environment()) as terminal:
        terminal.wait_until("the whole account", has_loaded)
        terminal.settle()
        terminal.press("a")
        peer = "192.0.2.0/24"
        keys = "tcp 20000\t" + (peer + BACKSPACE * len(peer)) * 3 + peer
        times = [terminal.press(key)[0] for key in keys]
        require(("This breaks" in terminal.text()) == bool(flags), f"the form is not as expected:\n{terminal.text()}")
    account.wait_for_server()
    return p99(times)


def samples(binary: str, repeats: int) -> Samples:
    network = (f"--vpcs={VPCS * SCALE}", f"--interfaces={(INTERFACES - GROUPS) * SCALE}")
    with serve(binary, RULES * SCALE, GROUPS * SCALE, *network) as account:
        flags = ("--policy", write_policy(account.scratch / "policy.toml"))
        staged = account.in_one_home()
        staged.sgtui("add", "group-1001", "in https 10.250.0.1")
        for _ in range(repeats):
            yield "plain review", review(staged)
            yield "review", review(staged, *flags)
            yield "plain typing", typing(account)
            yield "typing", typing(account, *flags)
