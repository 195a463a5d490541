"""A peer's side of a contest: its job, and our functions through the meter."""

import json
import sys
from pathlib import Path
from urllib.request import urlopen

method, file = sys.argv[1], Path(sys.argv[2])
job = json.loads(file.read_text())


def call(function, *arguments):
    with urlopen(f"{job['root']}/{function}", json.dumps(arguments).encode()) as reply:
        return json.load(reply)


def finish(result):
    file.write_text(json.dumps(result))
