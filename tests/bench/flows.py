"""Measures loading and judging flow logs, beside DuckDB grouping the same files."""

import json
import sys
import time
from pathlib import Path

import duckdb
from commands import Samples
from processes import Account, require, serve

RULES, INTERFACES = 100_000, 2_500
FILES, RECORDS_IN_A_FILE = 40, 250_000
SECONDS = 14 * 86_400

# Each interface has 3 clients on each of 20 rules, in random order, with replies. One pair in 100 is a scanner's.
RECORDS = """
WITH drawn AS (
  SELECT hash(i) AS h, hash(i, 1) AS g, (h % {interfaces})::int AS n, {start} + (i * {step})::bigint // 60 * 60 AS t,
    [4, 5, 6, 7, 8, 9, 10, 11, 14, 15, 16, 17, 18, 19, 20, 21, 24, 25, 26, 27][((h >> 16) % 20)::int + 1] AS k,
    (h >> 32) % 100 = 0 AS is_scan, (32768 + (h >> 40) % 28000)::int AS own_port, i
  FROM range({first}, {last}) AS numbers(i)
), calls AS (
  SELECT *,
    CASE WHEN is_scan THEN concat_ws('.', 11 + g % 100, (g >> 8) % 256, (g >> 16) % 256, (g >> 24) % 256)
      ELSE concat_ws('.', 10, n % 256, k, 1 + (h >> 24) % 3) END AS peer,
    CASE WHEN is_scan THEN ((g >> 32) % 10000)::int
      ELSE [22, 80, 443, 5432, 8080, 9090, 6379][(n + k) % 7 + 1] END AS port
  FROM drawn JOIN interfaces USING (n)
)
SELECT 2 AS version, '111122223333' AS "account-id", id AS "interface-id",
  if(is_reply, address, peer) AS srcaddr, if(is_reply, peer, address) AS dstaddr,
  if(is_reply, port, own_port) AS srcport, if(is_reply, own_port, port) AS dstport, 6 AS protocol,
  1 + (g >> 48) % 9 AS packets, 60 * packets AS bytes, t AS start, t + 60 AS "end",
  if(is_scan, 'REJECT', 'ACCEPT') AS action, 'OK' AS "log-status"
FROM (SELECT *, side = 1 AND NOT is_scan AS is_reply FROM calls, range(2) AS sides(side))
ORDER BY i, side
"""

GROUPING = """
SELECT sum(records) FROM (
  SELECT count(*) AS records FROM read_csv('{folder}/*.gz', delim=' ', header=true)
  GROUP BY "interface-id", srcaddr, dstaddr, least(srcport, dstport), protocol, action
)
"""


def write_logs(account: Account, files: int) -> Path:
    folder, snapshot = account.scratch / f"logs-{files}", account.scratch / "snapshot.json"
    folder.mkdir()
    account.sgtui("snapshot", str(snapshot))
    database = duckdb.connect()
    database.execute("CREATE TABLE interfaces (id text, address text, n int)")
    for interface in json.loads(snapshot.read_bytes())["interfaces"]:
        address = interface["addresses"][0]
        high, low = map(int, address.split(".")[2:])
        database.execute("INSERT INTO interfaces VALUES (?, ?, ?)", [interface["id"], address, high * 250 + low - 4])
    pairs, start = RECORDS_IN_A_FILE // 2, int(time.time()) - SECONDS
    for file in range(files):
        query = RECORDS.format(
            interfaces=INTERFACES,
            start=start,
            step=SECONDS / files / pairs,
            first=file * pairs,
            last=(file + 1) * pairs,
        )
        database.sql(query).write_csv(str(folder / f"{file:03}.log.gz"), sep=" ", header=True, compression="gzip")
    return folder


def loads(account: Account, files: int, repeats: int) -> Samples:
    folder, records = write_logs(account, files), files * RECORDS_IN_A_FILE
    yield f"{files} size", sum(file.stat().st_size for file in folder.iterdir())
    for _ in range(repeats):
        script = "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall()[0][0])"
        grouped = account.run(sys.executable, "-c", script, GROUPING.format(folder=folder))
        require(int(grouped.output.read_text().split()[-1]) == records, "DuckDB lost records")
        user = account.in_one_home()
        loaded = user.sgtui("flows", "load", str(folder), "--output", "json")
        require(json.loads(loaded.output.read_bytes())["records"] == records, "not every record was loaded")
        again = user.sgtui("flows", "load", str(folder))
        judged = user.sgtui("flows", "rules", "--output", "json")
        verdicts = [rule["verdict"] for rule in json.loads(judged.output.read_bytes())]
        require(len(verdicts) == RULES and verdicts.count("used") >= 20 * INTERFACES, "used rules were missed")
        review = ("remove", "group-1251", "in tcp 22 10.227.9.0/24")
        for reviewer, key in ((user, "review"), (account.in_one_home(), "plain review")):
            reviewer.sgtui(*review)
            planned = reviewer.sgtui("plan", "--output", "json")
            require((b"cuts-traffic" in planned.output.read_bytes()) == (reviewer is user), "the review is wrong")
            yield f"{files} {key}", planned.seconds
        for key, result in (("duckdb", grouped), ("load", loaded), ("again", again), ("rules", judged)):
            yield f"{files} {key}", result.seconds
            yield f"{files} {key} memory", result.peak_bytes


def samples(binary: str, repeats: int, is_full: bool) -> Samples:
    with serve(binary, RULES, INTERFACES) as account:
        yield from loads(account, FILES, repeats)
        if is_full:
            yield from loads(account, 10 * FILES, 1)
