import json
import os
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from emitprint.cli import build

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which are not ours to distribute."""
    folder = Path(os.environ.get("EMITPRINT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the test recordings are absent: set EMITPRINT_TEST_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Runs a command in this process and checks its exit status. `records` holds what --json printed."""
    app = build()

    def run(*arguments, status=0):
        words = [str(argument) for argument in arguments]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        result.records = [json.loads(line) for line in result.stdout.splitlines() if "--json" in words]
        return result

    return run
