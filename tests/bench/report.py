"""The figures as Markdown tables."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

Figures = dict[str, float]
MISSING = "-"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.{0 if seconds >= 0.1 else 1}f} ms"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


class Row(NamedTuple):
    key: str
    title: str
    target: str = ""
    show: Callable[[float], str] = duration
    against: str = ""
    scales: bool = False


ROWS = (
    Row("list", "`list --output json`", "12x faster", against="cli list", scales=True),
    Row("cli list", "AWS CLI: `describe-security-group-rules --page-size 1000`"),
    Row("list memory", "`list`, peak memory", "120 MB", megabytes, scales=True),
    Row("cli list memory", "AWS CLI: peak memory", show=megabytes),
    Row("list server", "The server's CPU time during `list`"),
    Row("add by ID", "`add --apply --yes` by ID", "2x faster, at any size", against="cli add", scales=True),
    Row("add by name", "`add --apply --yes` by name", "2x faster, at any size", against="cli add", scales=True),
    Row("cli add", "AWS CLI: `authorize-security-group-ingress`"),
    Row("open by ID", "`sgtui GROUP` by ID, no cache", "4x faster", against="cli group", scales=True),
    Row("open by name", "`sgtui GROUP` by name, no cache", "4x faster", against="cli group", scales=True),
    Row("cli group", "AWS CLI: `describe-security-group-rules --filters`"),
    Row("first frame", "First frame", "50 ms"),
    Row("cached", "First frame with rules from the cache", "300 ms", scales=True),
    Row("moving", "Key to frame, p99: moving", "8 ms"),
    Row("typing", "Key to frame, p99: typing a query", "8 ms"),
    Row("matches", "Key to the query's matches, p99", scales=True),
    Row("staging", "Key to frame, p99: staging", "8 ms"),
    Row("lists", "Key to frame, p99: moving, filtering and sorting in the audit", "8 ms"),
    Row("idle", "Idle console, share of one core", "none", lambda share: f"{share:.2%}"),
    Row("console memory", "Console, peak memory", show=megabytes, scales=True),
    Row("plan", "Planning 1,000 edits with payloads", "200 ms", scales=True),
    Row("audit", "A whole audit", "1 s", scales=True),
    Row("baseline", "Reading the snapshot, left out of plan and audit", scales=True),
)


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *rows])


def cell(row: Row, figures: Figures) -> str:
    if row.key not in figures:
        return MISSING
    value = figures[row.key]
    return row.show(value) + (f" ({figures[row.against] / value:.1f}x)" if row.against in figures else "")


def growth(small: float, large: float) -> str:
    # A difference of two timings can be lost in their noise.
    return f"{large / small:.1f}x" if min(small, large) > 0 else MISSING


def render(sizes: dict[int, Figures]) -> str:
    head = ["Measure", *(f"{rules:,} rules" for rules in sizes), "Target at 100,000"]
    rows = [[row.title, *(cell(row, figures) for figures in sizes.values()), row.target] for row in ROWS]
    tables = [table(head, rows)]
    if steps := list(pairwise(sizes)):
        head = ["Growth (target: 12x for 10x the rules)", *(f"{small:,} to {large:,}" for small, large in steps)]
        rows = [
            [row.title, *(growth(sizes[small][row.key], sizes[large][row.key]) for small, large in steps)]
            for row in ROWS
            if row.scales
        ]
        tables.append(table(head, rows))
    return "\n\n".join(tables)


LIMITS = (
    Row("list of 100", "`replace` of a prefix list of 100 entries by another, in 100 groups"),
    Row("list of 1000", "The same with 1,000 entries", "1 s"),
    Row("swap of 100", "An `exact` file that swaps all 100 tagged rules of a full group"),
    Row("swap of 1000", "The same with 1,000 rules", "1 s"),
    Row("follow", "`follow --fit 60` of a source with 10,000 scattered addresses", "1 s"),
    Row("compact", "`compact --fit 60` of as many staged rules", "1 s"),
    Row("crowded", "`add --apply --yes` in a group with 50,000 interfaces", "As in any group"),
)


def render_limits(figures: Figures) -> str:
    return table(["One large thing", "Time", "Target"], [[row.title, cell(row, figures), row.target] for row in LIMITS])


PATHS = (
    Row("reach", "`reach` between two groups, across a transit gateway", "1 s"),
    Row("reach balancer", "`reach` from the internet through a load balancer", "1 s"),
    Row("exposed", "`exposed` on a snapshot", "2 s; 12x for 10x"),
    Row("add", "`add --apply --yes` by name", "Three round trips"),
)


def render_paths(figures: Figures) -> str:
    rows = []
    for row in PATHS:
        small, large = figures[f"small {row.key}"], figures[f"large {row.key}"]
        rows.append([row.title, duration(small), f"{duration(large)} ({growth(small, large)})", row.target])
    sizes = ["10,000 rules, 10 VPCs, 2,000 interfaces", "100,000 rules, 100 VPCs, 20,000 interfaces"]
    return table(["The whole path", *sizes, "Target"], rows)


POLICY = (
    Row("review", "`plan` of one rule", "200 ms slower"),
    Row("typing", "Key to frame, p99: typing a rule in the form", "8 ms"),
)


def render_policy(figures: Figures) -> str:
    rows = [[row.title, duration(figures[f"plain {row.key}"]), cell(row, figures), row.target] for row in POLICY]
    return table(["At 100,000 rules", "No policy", "50 expectations and 50 forbidden queries", "Target"], rows)


TERRAFORM = (
    Row("state", "`list --code` with a state of 200 MB", "3 s"),
    Row("state memory", "Its peak memory", "1 GB", megabytes),
    Row("plan", "`review` of a plan of 200 MB", "3 s"),
    Row("plan memory", "Its peak memory", "1 GB", megabytes),
)


def render_terraform(figures: Figures) -> str:
    return table(
        ["Terraform", "Measured", "Target"], [[row.title, cell(row, figures), row.target] for row in TERRAFORM]
    )


def render_fleet(figures: Figures) -> str:
    def grown(key: str, show: Callable[[float], str]) -> list[str]:
        small, large = figures[f"40 {key}"], figures[f"400 {key}"]
        return [show(small), f"{show(large)} ({growth(small, large)})"]

    loop = f"{figures['cli loop']:.0f} s ({figures['cli loop'] / figures['40 accounts']:.0f}x)"
    rows = [
        ["`list dir:in is:world --org ROLE --all-regions`", *grown("accounts", duration), "12x for 10x"],
        ["Its peak memory", *grown("memory", megabytes), "300 MB at 40; 12x for 10x"],
        ["The server's CPU time meanwhile", *grown("server", duration), ""],
        ["AWS CLI: 680 calls in turn, from a sample of 12", loop, MISSING, "50x slower"],
    ]
    return table(["A fleet in 17 regions", "40 accounts", "400 accounts", "Target"], rows)


FLOWS = (
    Row("size", "The files, in gzip", show=megabytes),
    Row("load", "`flows load`", "2.2x faster; 1.8x for one file", against="duckdb"),
    Row("duckdb", "DuckDB: grouping them"),
    Row("load memory", "`flows load`, peak memory", "Less than DuckDB", megabytes),
    Row("duckdb memory", "DuckDB: peak memory", show=megabytes),
    Row("again", "`flows load` of the same files again"),
    Row("rules", "`flows rules --output json`", "2 s"),
    Row("review", "`plan` of one removal, with that evidence", "100 ms slower"),
    Row("plain review", "The same without"),
)


ADDITIONS = (
    Row("add", "With 240,000 deleted interfaces in the evidence", "As without"),
    Row("plain add", "Without evidence"),
)


def render_flows(figures: Figures) -> str:
    cases: dict[str, Figures] = {}
    for name, value in figures.items():
        if ": " in name:
            case, key = name.split(": ")
            cases.setdefault(case, {})[key] = value
    rows = [[row.title, *(cell(row, of_case) for of_case in cases.values()), row.target] for row in FLOWS]
    additions = [[row.title, cell(row, figures), row.target] for row in ADDITIONS]
    loads = table(["Flow logs of 2,500 interfaces", *cases, "Target"], rows)
    return loads + "\n\n" + table(["`add --apply --yes`", "Time", "Target"], additions)
