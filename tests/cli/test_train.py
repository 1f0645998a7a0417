import json
import subprocess
import sys
from collections import Counter

import pytest

import emitprint
from emitprint.encoders.model import Model
from emitprint.io.frames_file import write_frames
from emitprint.simulate import Site

pytest.importorskip("torch")

SITE = Site("wifi", seed=5, snr_db=30, spread=2)
WITHOUT_PYTORCH = """
import json, sys

class Absent:
    def find_spec(self, name, path=None, target=None):
        if name in ("torch", "onnx"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from typer.testing import CliRunner
from emitprint.cli import build

results = [CliRunner().invoke(build(), words, catch_exceptions=False) for words in json.loads(sys.argv[1])]
print(json.dumps([(result.exit_code, result.stdout, result.stderr) for result in results]))
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_frames(tmp_path / "known.npz", SITE.frames(6, 30))
    write_frames(tmp_path / "later.npz", SITE.frames([0, 1, 20, 21], 20, take=1))
    return tmp_path


def test_train_writes_one_seeded_file(cli, site):
    words = ["train", "known.npz", "--recipe", "dpr:encoder=tiny", "--epochs", 2, "--seed", 7, "--out"]
    (record,) = cli(*words, "a.model", "--json").records
    assert (record["seed"], record["frames"], record["stages"][0]["epochs"]) == (7, 180, 2)
    assert "Training the encoder" in cli(*words, "b.model").stdout
    in_python = emitprint.train(emitprint.load("known.npz").frames(), "dpr:encoder=tiny,epochs=2", seed=7)
    assert Model.read("a.model") == Model.read("b.model") == in_python
    assert sorted(path.name for path in site.iterdir()) == ["a.model", "b.model", "known.npz", "later.npz"]


def test_a_burst_given_twice_counts_once_and_a_bad_file_does_not_stop_training(cli, site):
    (site / "copy.npz").write_bytes((site / "known.npz").read_bytes())
    (site / "broken.npz").write_bytes(b"nothing")
    inputs = ["known.npz", "copy.npz", "broken.npz"]
    result = cli("train", *inputs, "--recipe", "dpr:encoder=tiny,epochs=1", "--out", "m", "--json", status=1)
    assert result.records[0]["frames"] == 180


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--recipe", "default", "--out", "m"], "no encoder to train"),
        (["--recipe", "vq:size=huge", "--out", "m"], "huge"),
        (["--recipe", "vq", "--out", "later.npz"], "is not a model"),
        (["--recipe", "vq", "--out", "absent/m"], "folder does not exist"),
        (["--recipe", "vq", "--out", "m", "--device", "one"], "at least two"),
        (["--recipe", "vq", "--out", "m", "--unlabelled", "later.npz"], "labelled bursts alone"),
    ],
)
def test_mistakes_are_explained_and_nothing_is_lost(cli, site, words, message):
    before = {path: path.read_bytes() for path in site.iterdir()}
    assert message in cli("train", "known.npz", *words, status=2).stderr
    assert {path: path.read_bytes() for path in site.iterdir()} == before


def test_everything_but_training_works_without_pytorch(cli, site):
    cli("train", "known.npz", "--recipe", "vq", "--epochs", 12, "--out", "vq.model")
    cli("enroll", "dpr.db", "known.npz", "--recipe", "dpr:encoder=tiny,epochs=15")
    commands = [
        "train known.npz --recipe vq --out other.model",
        "enroll vq.db known.npz --recipe vq --model vq.model",
        *(f"{verb} {db}{rest} --json" for db in ("vq.db", "dpr.db") for verb, rest in STEPS),
    ]
    words = json.dumps([command.split() for command in commands])
    output = subprocess.run([sys.executable, "-c", WITHOUT_PYTORCH, words], capture_output=True, check=True)
    (status, _, advice), *results = json.loads(output.stdout)
    assert (status, 'pip install ".[train]"' in advice) == (1, True)
    assert [result[0] for result in results] == [0] * 7, results
    for _, after, _ in results[3::3]:
        verdicts = Counter(json.loads(line)["verdict"] for line in after.splitlines())
        assert min(verdicts["known"], verdicts["unconfirmed"]) >= 15


STEPS = [("identify", " later.npz"), ("discover", ""), ("identify", " later.npz")]


@pytest.mark.parametrize("recipe", ["vq:epochs=5", "dpr:encoder=tiny,epochs=15"])
def test_a_registry_trains_on_real_recordings(cli, data, tmp_path, recipe):
    cli("enroll", tmp_path / "site.db", data / "oregon" / "enroll", "--recipe", recipe)
    (metrics,) = cli("evaluate", tmp_path / "site.db", data / "oregon" / "test", "--json").records
    assert metrics["closed"] > 0.8
