"""Makes up a flow log with the columns of Athena's documented table, and hands it to DuckDB or to pyarrow."""

import json
import random
import sys
from pathlib import Path

import duckdb
import pyarrow.parquet  # type: ignore[import-untyped]

COLUMNS = (
    "account-id interface-id srcaddr dstaddr srcport dstport protocol start end action log-status "
    "tcp-flags pkt-srcaddr pkt-dstaddr region flow-direction"
)
NUMBERS = ("srcport", "dstport", "protocol", "start", "end", "tcp-flags")
SERVICES = ((6, 22), (6, 443), (6, 5432), (6, 6379), (6, 8080), (6, 31000), (17, 500), (17, 51820), (1, 0))
STRANGERS = ("10.8.4.7", "10.8.9.1", "192.0.2.5", "198.51.100.200", "203.0.113.130")
HOUR, DAY = 3600, 86_400


def simulate(snapshot: str, log: str, end: int) -> None:
    rng, lines = random.Random(0), [COLUMNS]
    start = end - 14 * DAY
    interfaces = {eni["id"]: eni["addresses"][0] for eni in json.loads(Path(snapshot).read_text())["interfaces"]}
    for interface, own in sorted(interfaces.items()):
        # Some interfaces have too few hours for a verdict.
        for time in range(start, end, rng.choice([HOUR, HOUR, HOUR, 5 * HOUR])):
            lines.append(f"111122223333 {interface} - - - - - {time} {time} - NODATA - - - eu-west-1 -")
        for _ in range(25):
            peer = rng.choice([*STRANGERS, *(other for other in sorted(interfaces.values()) if other != own)])
            (protocol, port), (client, server) = rng.choice(SERVICES), rng.sample([own, peer], 2)
            action, has_flags = rng.choice(["ACCEPT", "ACCEPT", "REJECT"]), protocol == 6 and rng.random() < 0.5
            for _ in range(rng.choice([1, 2, 3, 20])):
                own_port, time = rng.randrange(32768, 61000) if port else 0, rng.randrange(start, end - 60)
                both = [(client, server, own_port, port, 3), (server, client, port, own_port, 19)]
                for source, target, sent, taken, flags in both if action == "ACCEPT" else both[:1]:
                    packets = f"{source} {target} {sent} {taken} {protocol} {time} {time + 60} {action} OK"
                    more = f"{flags * has_flags} {source} {target} eu-west-1 {'egress' if source == own else 'ingress'}"
                    lines.append(f"111122223333 {interface} {packets} {more}")
    Path(log).write_text("\n".join(lines) + "\n")


def table(log: str) -> duckdb.DuckDBPyConnection:
    """As Athena has it: a dash is text in a text column, and null among numbers."""
    cells = (f"nullif(\"{name}\", '-')::int" if name in NUMBERS else f'"{name}"' for name in COLUMNS.split())
    named = ", ".join(
        f'{cell} AS "{name.replace("-", "_")}"' for cell, name in zip(cells, COLUMNS.split(), strict=True)
    )
    database = duckdb.connect()
    database.execute("CREATE SCHEMA logs")
    text = f"read_csv(?, delim=' ', header=true, auto_detect=false, columns={dict.fromkeys(COLUMNS.split(), 'text')})"
    date = "DATE '1970-01-01' + start::int // 86400 AS date"
    database.execute(f"CREATE TABLE logs.flows AS SELECT {named}, {date} FROM {text}", [log])
    return database


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["simulate", snapshot, log, end]:
            simulate(snapshot, log, int(end))
        case ["query", log, result]:
            table(log).sql(sys.stdin.read()).write_csv(result, header=True)
        case ["parquet", log, result]:
            pyarrow.parquet.write_table(table(log).sql("FROM logs.flows").to_arrow_table(), result, compression="gzip")
        case _:
            sys.exit(__doc__)
