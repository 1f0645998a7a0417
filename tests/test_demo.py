import subprocess
import sys

import pytest


@pytest.mark.parametrize("seed", [1, 2])
def test_the_demo_names_the_enrolled_and_catches_the_spoofer(cli, seed):
    tallies = cli("demo", "--seed", seed, "--json").records
    enrolled = [one for one in tallies if one["role"] == "enrolled"]
    assert all(one["found"] == one["sent"] for one in tallies)
    assert sum(one["right"] for one in enrolled) >= 0.9 * sum(one["sent"] for one in enrolled)
    assert tallies[-1]["spoof_alerts"] >= 0.9 * tallies[-1]["sent"]
    assert any(one["discovered_as"] for one in tallies if one["role"] == "stranger")


def test_the_demo_needs_no_pytorch_and_keeps_files_that_other_commands_read(cli, tmp_path):
    folder = tmp_path / "kept"
    without_torch = "import sys; sys.modules['torch'] = None; from emitprint.cli import main; main()"
    shown = subprocess.check_output(
        [sys.executable, "-c", without_torch, "demo", "--keep", folder], text=True
    )
    assert "Catch the spoofer" in shown
    verdicts = cli("identify", folder / "site.db", folder / "later.sigmf-meta", "--json").records
    assert {"known", "unconfirmed"} <= {one["verdict"] for one in verdicts}
    assert "not empty" in cli("demo", "--keep", folder, status=2).stderr
