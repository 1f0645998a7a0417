"""A process killed at any moment leaves all of its change or none. EMITPRINT_KILLS sets how many to kill."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from radios import bursts, many
from registry_state import state

from emitprint import Registry
from emitprint.io.frames_file import write_frames

KILLS = int(os.environ.get("EMITPRINT_KILLS", "4"))
COMMANDS = {"enroll": ["more.npz"], "identify": ["more.npz"], "discover": [], "merge": ["r0", "r1"]}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    write_frames(folder / "more.npz", bursts(4, 1500))
    with Registry(folder / "site.db") as registry:
        registry.enroll(many(range(3), 500))
        registry.identify(bursts(6, 800))
    return folder


def run(folder, command, kill_after=None):
    """Returns how long the command's journal, which marks a write under way, was there."""
    process = subprocess.Popen(
        [sys.executable, "-m", "emitprint", command, "site.db", *COMMANDS[command]], cwd=folder
    )
    journal = folder / "site.db-journal"
    while process.poll() is None and not journal.exists():
        time.sleep(0.0002)
    began = time.monotonic()
    while process.poll() is None and (
        journal.exists() if kill_after is None else time.monotonic() < began + kill_after
    ):
        time.sleep(0.0002)
    if kill_after is not None:
        process.kill()
    lasted = time.monotonic() - began
    process.wait()
    return lasted


@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_during_the_write_leaves_all_or_nothing(template, tmp_path, command):
    before = state(template / "site.db")
    writing = run(shutil.copytree(template, tmp_path / "whole"), command)
    after = state(tmp_path / "whole" / "site.db")
    assert after != before
    outcomes = []
    for number, share in enumerate(np.random.default_rng(0).uniform(0, 1.5, KILLS)):
        folder = shutil.copytree(template, tmp_path / str(number))
        run(folder, command, kill_after=share * writing)
        outcomes.append(state(folder / "site.db"))
        shutil.rmtree(folder)
    print(f"{command}: {outcomes.count(before)} left nothing, {outcomes.count(after)} left all")
    assert all(outcome in (before, after) for outcome in outcomes)
