"""The operating system refuses a write part of the way: all of the change is kept, or none."""

import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
from radios import bursts, many
from registry_state import state

from emitprint import Registry
from emitprint.io.frames_file import write_frames

cramped = pytest.importorskip("cramped", reason="this system cannot limit the size of files")


@pytest.fixture(scope="module")
def within():
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        yield lambda room, *arguments: child.submit(cramped.run, room, arguments).result()


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    write_frames(folder / "more.npz", bursts(4, 200))
    with Registry(folder / "site.db") as registry:
        registry.enroll(many(range(3), 20))
        registry.identify(bursts(6, 100))
    return folder


@pytest.mark.parametrize(
    "words", ["enroll more.npz", "identify more.npz", "discover", "merge r0 r1", "forget r0 --purge", "undo"]
)
def test_a_change_is_whole_or_absent(within, template, tmp_path, words):
    command, *rest = (template / word if "." in word else word for word in words.split())
    path, size = tmp_path / "site.db", (template / "site.db").stat().st_size
    before = state(template / "site.db")
    # In the journal; in the file, which then cannot even be rolled back; and where the file grows.
    for room in (1000, size // 2, size):
        shutil.copy(template / "site.db", path)
        status, messages = within(room, command, path, *rest)
        if status or room < size:
            assert (status, state(path)) == (1, before)
            assert messages.startswith(f"error: {path}: cannot be written, so the latest change is not")
        elif command != "undo":
            assert state(path) != before


def test_a_first_enrolment_can_be_tried_again(within, template, tmp_path, cli):
    assert within(100_000, "enroll", tmp_path / "site.db", template / "more.npz")[0] == 1
    assert cli("enroll", tmp_path / "site.db", template / "more.npz", "--json").records[0]["added"] == 200


@pytest.mark.parametrize(
    "words",
    ["export site.db --out out.npz", "detect more.npz --out out.npz"],
)
def test_a_file_that_cannot_be_replaced_stays_as_it_was(within, template, tmp_path, words):
    *words, name = words.split()
    write_frames(out := tmp_path / name, bursts(0))
    before = out.read_bytes()
    status, messages = within(5000, *(template / word if "." in word else word for word in words), out)
    assert status == 1
    assert f"error: {out}: cannot be written: File too large" in messages
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_an_older_registry_is_read_whole_where_there_is_no_room_to_upgrade_it(within, tmp_path):
    released = Path(__file__).parents[1] / "formats" / "1" / "beacons.db"
    path = Path(shutil.copy(released, tmp_path))
    status, messages = within(1000, "devices", path)
    assert (status, messages.splitlines()[-1]) == (0, "4 devices; 2 unknown bursts kept")
    assert path.read_bytes() == released.read_bytes()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no /dev/full")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_output_that_cannot_be_written_is_one_line(template, options):
    with Path("/dev/full").open("wb") as full:
        command = [sys.executable, "-m", "emitprint", "history", template / "site.db", *options]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert result.stderr == "error: the output cannot be written: No space left on device\n"
    assert result.returncode == 1
