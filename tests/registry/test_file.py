import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from radios import bursts, many

from emitprint import InputError, Registry
from emitprint.io.frames_file import write_frames


def refused_untouched(path, cause):
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause) as raised, Registry(path) as registry:
        registry.enroll(bursts(5))
    assert str(path) in str(raised.value)
    assert path.read_bytes() == before


def test_a_text_file_is_refused(tmp_path):
    (tmp_path / "notes.db").write_text("my notes\n" * 100)
    refused_untouched(tmp_path / "notes.db", "not an emitprint registry")


def test_another_programs_database_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE theirs (a)")
    refused_untouched(tmp_path / "other.db", "another program")


def test_a_newer_format_is_refused(registry):
    with closing(sqlite3.connect(registry.path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    refused_untouched(registry.path, r"format 99.*upgrade")


def test_a_truncated_registry_is_refused(registry, tmp_path):
    (tmp_path / "half.db").write_bytes(registry.path.read_bytes()[:30_000])
    refused_untouched(tmp_path / "half.db", "malformed")


def test_a_damaged_roster_is_refused(registry):
    with closing(sqlite3.connect(registry.path)) as connection, connection:
        connection.execute("UPDATE versions SET roster = '{\"devices\": 3}'")
    refused_untouched(registry.path, "damaged")


def test_reading_creates_no_file(tmp_path):
    with Registry(tmp_path / "site.db") as registry:
        assert registry.devices() == registry.history() == registry.sightings() == []
        with pytest.raises(InputError, match="run enroll first"):
            registry.identify(bursts(0))
    assert list(tmp_path.iterdir()) == []


def test_concurrent_enrolments_all_land_while_threads_identify(registry, tmp_path):
    probe, files = many(range(3), 4, take=1), [tmp_path / f"{radio}.npz" for radio in (4, 5, 6)]
    for file in files:
        write_frames(file, bursts(int(file.stem), 20))
    others = [
        subprocess.Popen([sys.executable, "-m", "emitprint", "enroll", registry.path, file]) for file in files
    ]
    with ThreadPoolExecutor(3) as threads:
        while any(other.poll() is None for other in others):
            for verdicts in threads.map(registry.identify, [probe] * 3):
                assert list(verdicts.nearest) == list(probe.device)
    assert [other.returncode for other in others] == [0] * 3
    later = many(range(4, 7), take=1)
    assert list(registry.identify(later).nearest) == list(later.device)
