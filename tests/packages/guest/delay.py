"""Has the kernel print a line, and says in how many seconds the aggregator has committed it to an incident."""

import sqlite3
import sys
import time
from pathlib import Path

store = sqlite3.connect("file:/var/lib/sentinel-aggregator/store.db?mode=ro", uri=True)


def in_incidents():
    return store.execute("SELECT count(*) FROM findings WHERE incident > 0").fetchall()


before = in_incidents()
began = time.monotonic()
Path("/dev/nvidiactl").write_text(sys.argv[1])
while in_incidents() == before:
    if time.monotonic() - began > 120:
        sys.exit("it did not arrive")
    time.sleep(0.02)
print(time.monotonic() - began)
