"""A watch killed at any moment leaves a whole registry. EMITPRINT_KILLS sets how many to kill."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import scene
from scene import ENROLLED, OPTIONS, STRANGER, TUNING

from emitprint import Registry, load

KILLS = int(os.environ.get("EMITPRINT_KILLS", "4"))


def kill_while_storing(folder, air, delay):
    """Returns whether a write was cut short, which leaves its journal behind."""
    journal = folder / "site.db-journal"
    command = [
        sys.executable,
        "-m",
        "emitprint",
        "watch",
        "site.db",
        "-",
        *OPTIONS,
        "--no-discover",
        "--json",
    ]
    with air.open("rb") as file:
        process = subprocess.Popen(command, cwd=folder, stdin=file, stdout=subprocess.DEVNULL)
    while process.poll() is None and not journal.exists():
        time.sleep(0.0002)
    time.sleep(delay)
    process.kill()
    process.wait()
    return journal.exists()


def test_a_killed_watch_leaves_a_whole_beginning_of_its_verdicts(tmp_path):
    template = scene.enrol(tmp_path / "template" / "site.db")
    air = scene.write(tmp_path / "air.cu8", (*ENROLLED, STRANGER), 60)
    with Registry(template) as registry:
        expected = list(registry.identify(load(air, **TUNING), remember=False).verdict)
        history = registry.history()
    cut_short, stored = 0, []
    for number, delay in enumerate(np.geomspace(0.0002, 0.5, KILLS)):
        (folder := tmp_path / str(number)).mkdir()
        path = shutil.copy(template, folder)
        cut_short += kill_while_storing(folder, air, delay)
        with Registry(path) as registry:
            verdicts = [sighting.verdict for sighting in registry.sightings(1000)][::-1]
            assert verdicts == expected[: len(verdicts)]
            assert registry.unknown_count() == verdicts.count("unknown")
            assert registry.history() == history
            assert len(registry.devices()) == len(ENROLLED)
        with closing(sqlite3.connect(path)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        stored.append(len(verdicts))
    print(
        f"watch: {cut_short} of {KILLS} killed inside a write; {min(stored)} to {max(stored)} verdicts stored"
    )
