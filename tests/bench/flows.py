"""Measures loading and judging flow logs, beside DuckDB grouping the same files."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import duckdb
from commands import Samples
from processes import Account, require, serve

RULES, INTERFACES = 100_000, 2_500
DEPARTED_INTERFACES = 240_000
SECONDS = 14 * 86_400


class Case(NamedTuple):
    title: str
    records: int
    files: int
    # One record in this many is a rejected scan, from a random address to a random port.
    scan_share: int


CASES = (
    Case("Few scans", 10_000_000, 40, 100),
    Case("Many scans", 10_000_000, 40, 20),
    Case("Many scans, one file", 10_000_000, 1, 20),
)
LARGE_CASE = Case("Many scans, 100,000,000 records", 100_000_000, 400, 20)

# Each interface has 3 clients on each of 20 rules, in random order, with replies.
RECORDS = """
WITH drawn AS (
  SELECT hash(i) AS h, (h % {interfaces})::int AS n, {start} + (i * {step})::bigint // 60 * 60 AS t,
    [4, 5, 6, 7, 8, 9, 10, 11, 14, 15, 16, 17, 18, 19, 20, 21, 24, 25, 26, 27][((h >> 16) % 20)::int + 1] AS k,
    (h >> 32) % {scan_share} = 0 AS is_scan, (32768 + (h >> 40) % 28000)::int AS own_port,
    hash(i, 1, if(is_scan, side, 0)) AS g, i, side
  FROM range({first}, {last}) AS numbers(i), range(2) AS sides(side)
), calls AS (
  SELECT *, side = 1 AND NOT is_scan AS is_reply,
    CASE WHEN is_scan THEN concat_ws('.', 11 + g % 100, (g >> 8) % 256, (g >> 16) % 256, (g >> 24) % 256)
      ELSE concat_ws('.', 10, n % 256, k, 1 + (h >> 24) % 3) END AS peer,
    CASE WHEN is_scan THEN ((g >> 32) % 65536)::int
      ELSE [22, 80, 443, 5432, 8080, 9090, 6379][(n + k) % 7 + 1] END AS port
  FROM drawn JOIN interfaces USING (n)
)
SELECT 2 AS version, '111122223333' AS "account-id", id AS "interface-id",
  if(is_reply, address, peer) AS srcaddr, if(is_reply, peer, address) AS dstaddr,
  if(is_reply, port, own_port) AS srcport, if(is_reply, own_port, port) AS dstport, 6 AS protocol,
  1 + (g >> 48) % 9 AS packets, 60 * packets AS bytes, t AS start, t + 60 AS "end",
  if(is_scan, 'REJECT', 'ACCEPT') AS action, 'OK' AS "log-status"
FROM calls
ORDER BY i, side
"""

GROUPING = """
SELECT sum(records) FROM (
  SELECT count(*) AS records FROM read_csv('{folder}/*.gz', delim=' ', header=true)
  GROUP BY "interface-id", srcaddr, dstaddr, least(srcport, dstport), protocol, action
)
"""


def write_logs(account: Account, case: Case) -> Path:
    folder = Path(tempfile.mkdtemp(dir=account.scratch))
    snapshot = account.scratch / "snapshot.json"
    account.sgtui("snapshot", str(snapshot))
    database = duckdb.connect()
    database.execute("CREATE TABLE interfaces (id text, address text, n int)")
    for interface in json.loads(snapshot.read_bytes())["interfaces"]:
        address = interface["addresses"][0]
        high, low = map(int, address.split(".")[2:])
        database.execute("INSERT INTO interfaces VALUES (?, ?, ?)", [interface["id"], address, high * 250 + low - 4])
    pairs = case.records // case.files // 2
    start = int(time.time()) - SECONDS
    for file in range(case.files):
        query = RECORDS.format(
            interfaces=INTERFACES,
            start=start,
            scan_share=case.scan_share,
            step=SECONDS / case.files / pairs,
            first=file * pairs,
            last=(file + 1) * pairs,
        )
        database.sql(query).write_csv(str(folder / f"{file:03}.log.gz"), sep=" ", header=True, compression="gzip")
    return folder


def loads(account: Account, case: Case, repeats: int) -> Samples:
    folder = write_logs(account, case)
    yield f"{case.title}: size", sum(file.stat().st_size for file in folder.iterdir())
    for _ in range(repeats):
        script = "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall()[0][0])"
        grouped = account.run(sys.executable, "-c", script, GROUPING.format(folder=folder))
        require(int(grouped.output.read_text().split()[-1]) == case.records, "DuckDB lost records")
        user = account.in_one_home()
        loaded = user.sgtui("flows", "load", str(folder), "--output", "json")
        require(json.loads(loaded.output.read_bytes())["records"] == case.records, "not every record was loaded")
        again = user.sgtui("flows", "load", str(folder))
        judged = user.sgtui("flows", "rules", "--output", "json")
        verdicts = [rule["verdict"] for rule in json.loads(judged.output.read_bytes())]
        require(len(verdicts) == RULES and verdicts.count("used") >= 20 * INTERFACES, "used rules were missed")
        review = ("remove", "group-1251", "in tcp 22 10.227.9.0/24")
        for reviewer, key in ((user, "review"), (account.in_one_home(), "plain review")):
            reviewer.sgtui(*review)
            planned = reviewer.sgtui("plan", "--output", "json")
            require((b"cuts-traffic" in planned.output.read_bytes()) == (reviewer is user), "the review is wrong")
            yield f"{case.title}: {key}", planned.seconds
        for key, result in (("duckdb", grouped), ("load", loaded), ("again", again), ("rules", judged)):
            yield f"{case.title}: {key}", result.seconds
            yield f"{case.title}: {key} memory", result.peak_bytes


def additions(account: Account, repeats: int) -> Samples:
    """An urgent fix, beside the evidence of many interfaces that have been deleted."""
    now = int(time.time())
    log = account.scratch / "departed.log"
    with log.open("w") as lines:
        for number in range(DEPARTED_INTERFACES):
            ends = f"10.1.2.3 10.0.{number // 256 % 256}.{number % 256} 50000 443"
            lines.write(f"2 111122223333 eni-{number:017x} {ends} 6 1 60 {now} {now} ACCEPT OK\n")
    user = account.in_one_home()
    user.sgtui("flows", "load", str(log))
    for repeat in range(repeats):
        for port, adder, key in ((7000, user, "add"), (7100, account.in_one_home(), "plain add")):
            added = adder.sgtui("add", "group-1251", f"in tcp {port + repeat} 10.255.0.1", "--apply", "--yes")
            yield key, added.seconds


def samples(binary: str, repeats: int, is_full: bool) -> Samples:
    with serve(binary, RULES, INTERFACES) as account:
        for case in CASES:
            yield from loads(account, case, repeats)
        if is_full:
            yield from loads(account, LARGE_CASE, repeats)
        # Last, because it changes the number of rules.
        yield from additions(account, repeats)
