"""Runs OUTPUT PROGRAM [ARGUMENT]... and prints its exit code, seconds and peak bytes.

A child's peak memory starts at its parent's, so the parent must be this small process and not the benchmark.
"""

import os
import sys
import time

output, *command = sys.argv[1:]
redirect = (os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ, file_actions=[redirect]), 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss * 1024)
