import csv
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from radios import many

from emitprint.bench import methods, runner
from emitprint.bench.tables import Table, latex_file
from emitprint.io.frames_file import write_frames
from emitprint.recipes import BUILT_IN, all_recipes
from emitprint.recipes.thresholded import ThresholdRecipe
from emitprint.simulate import Site
from emitprint.simulate.imitations import write_wisig

PAIR = ("--enroll", "enroll.npz", "--test", "test.npz")
BRIEFLY = ("--architecture", "tiny", "--epochs", 2)


@dataclass(frozen=True)
class Faulty(ThresholdRecipe):
    """Stands for a recipe from another package."""

    @classmethod
    def learn(cls, training, settings):
        raise ZeroDivisionError("of its own making")

    embed = match = None


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EMITPRINT_CACHE", str(tmp_path / "cache"))
    write_frames(Path("enroll.npz"), many(range(3), 30))
    write_frames(Path("test.npz"), many(range(5), 10, take=1))


@pytest.fixture
def bench(cli):
    def run(*words, recipes=("default",), status=0):
        chosen = [word for recipe in recipes for word in ("--recipe", recipe)]
        return cli("bench", *words, *chosen, "--jobs", 1, "--out", "out", "--json", status=status)

    return run


def report_rows():
    with Path("out/report.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_pair_of_files_scores_as_evaluate_does(bench, cli):
    (result,) = bench(*PAIR).records
    cli("enroll", "site.db", "enroll.npz")
    (expected,) = cli("evaluate", "site.db", "test.npz", "--json").records
    assert result["metrics"] == pytest.approx(expected)
    assert result["devices"] == {"enrolled": ["r0", "r1", "r2"], "strangers": ["r3", "r4"]}
    assert json.loads(next(Path("out/runs").rglob("*.json")).read_bytes()) == result
    assert {"settings", "seed", "versions", "data_hash", "shifts", "cost"} <= result.keys()


def test_a_run_is_skipped_only_if_its_settings_and_data_match(bench):
    first = bench(*PAIR).records
    assert bench(*PAIR).records == first  # timings and all
    assert "already" not in bench(*PAIR, "--set", "frr=0.2").stderr
    assert bench(*PAIR).records == first

    for path in Path("out/runs").rglob("*.json"):
        path.write_text("{")
    assert bench(*PAIR).records[0]["metrics"] == first[0]["metrics"]

    write_frames(Path("test.npz"), many(range(5), 10, take=2))
    assert bench(*PAIR).records[0]["data_hash"] != first[0]["data_hash"]


def test_a_failed_recipe_stops_no_other(bench, monkeypatch):
    monkeypatch.setitem(all_recipes(), "faulty", f"{__name__}:Faulty")
    monkeypatch.setitem(sys.modules, __name__, sys.modules[Faulty.__module__])
    result = bench(*PAIR, recipes=["faulty", "default"], status=1)
    assert [record["recipe"] for record in result.records] == ["default"]
    assert "faulty failed on files/split1: ZeroDivisionError: of its own making" in result.stderr
    assert "faulty (1 of 1 failed)" in Path("out/report.md").read_text("utf-8")


def test_a_shared_model_is_trained_once(bench):
    pytest.importorskip("torch")
    result = bench(*PAIR, *BRIEFLY, recipes=["knn", "energy"])
    assert result.stderr.count("Trained") == 1
    later = bench(*PAIR, *BRIEFLY, recipes=["nndr"])
    assert "Trained" not in later.stderr
    # The tiny encoder on 64 samples: two convolutions, the embedding and three logits.
    assert later.records[0]["cost"]["flops"] == 2 * (32 * 32 * 2 * 7 + 16 * 64 * 32 * 5 + 64 * 64 + 64 * 3)


def test_target_labels_change_no_prediction(bench, monkeypatch):
    pytest.importorskip("torch")
    predictions, predict = [], methods.predict
    monkeypatch.setattr(
        methods, "predict", lambda *given: predictions.append(predict(*given)) or predictions[-1]
    )
    honest = bench(*PAIR, *BRIEFLY, recipes=BUILT_IN).records
    test = many(range(5), 10, take=1)
    wrong = np.random.default_rng(0).permutation(test.device)
    write_frames(Path("test.npz"), test.with_columns(device=wrong, claimed=wrong, group=wrong))
    misled = bench(*PAIR, *BRIEFLY, recipes=BUILT_IN).records

    assert len(predictions) == 30
    for before, after in zip(predictions[:15], predictions[15:], strict=True):
        np.testing.assert_array_equal(before.test, after.test)
    assert honest[0]["metrics"]["closed"] > 0.9 > 0.7 > misled[0]["metrics"]["closed"]
    assert {row["recipe"] for row in report_rows() if row["unlabelled_pool"] == "True"} == {"gcd", "openncd"}
    assert "gcd †" in Path("out/report.md").read_text("utf-8")


def test_published_figures_stand_beside_real_files_only(bench):
    pytest.importorskip("torch")
    raw = Site("wifi", sample_rate=25e6).frames(7, 16, receivers=2, days=4)
    days = {"day00": "2021_03_01", "day01": "2021_03_08", "day02": "2021_03_15", "day03": "2021_03_23"}
    write_wisig(Path("data/wisig/ManyTx.pkl"), None, raw.with_columns(day=[days[day] for day in raw.day]))
    small = ["pretrained=4", "pretraining_packets=20", "enrolled=3", "enrolled_packets=[11,5,0]", "unseen=2"]
    small += ["unseen_packets=[10,6]", "withheld=1"]
    words = ["vq-wisig", "--quick", "--epochs", 1, *(word for pair in small for word in ("--set", pair))]

    real = bench(*words, "--data", "data", recipes=["vq", "default"]).records[1]
    assert real["packets"] == {"enrolment": 33, "test": 35, "held_out": 33}
    assert list(real["shifts"]) == ["none", "receiver", "day"]
    assert real["discovery"]["before"] > 0.8
    (published,) = (row for row in report_rows() if row["data"] == "published")
    assert (published["recipe"], published["auroc"], published["new"]) == ("vq", "0.9972", "0.903")
    assert "vq, published" in Path("out/report.tex").read_text("utf-8")

    bench(*words, "--simulate", recipes=["vq"])
    for suffix in ("md", "csv", "tex"):
        text = Path(f"out/report.{suffix}").read_text("utf-8")
        assert "published" not in text
        assert "ART" not in text


def test_a_shift_protocol_on_an_imitation(bench):
    site, days = Site("wifi", sample_rate=25e6), {"day00": "2021_03_01", "day01": "2021_03_15"}
    both = [site.frames(6, 5, receivers=12, days=2, equalised=flag) for flag in (True, False)]
    write_wisig(
        Path("few.pkl"), *(frames.with_columns(day=[days[day] for day in frames.day]) for frames in both)
    )
    result = bench(
        "RX9-3*", "--data", "few.pkl", "--packets", 4, "--split", 1, "--set", "source_day=2021_03_15"
    )
    assert result.stderr.count("not the protocol's file") == 1
    assert [record["packets"]["test"] for record in result.records] == [
        4 * (2 * 12 + 4 * 21),
        4 * (3 * 12 + 3 * 21),
    ]
    assert min(record["metrics"]["closed"] for record in result.records) > 0.8
    assert (report_rows()[0]["protocol"], report_rows()[0]["runs"]) == ("dpr-manysig, all protocols", "2")


def test_a_sweep_finds_the_unseen_devices(bench):
    settings = ("--set", "sweep={values=[1,3]}", "--set", "enrolled=4", "--set", "pretrained=4")
    results = bench("vq-wisig-unseen", "--simulate", "--quick", *settings).records
    assert [result["discovery"]["found"] for result in results] == [1, 3]
    assert min(result["discovery"]["new"] for result in results) > 0.9
    assert [row["point"] for row in report_rows() if row["shift"] == "pooled"] == ["1", "3"]
    assert Path("out/plots/01-vq-wisig-unseen.png").read_bytes().startswith(b"\x89PNG")


def test_an_own_protocol_whose_name_stays_text(bench):
    name = '=SUM(A1) | <b>"x"</b> 50% \\input{y}_ $z$'
    text = f"[[protocol]]\nkind='files'\nname='{name}'\nenroll='enroll.npz'\ntest='test.npz'\n"
    text += "splits=3\npackets=6\ndraw='random'\n"
    Path("mine.TOML").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    results = bench("mine.TOML", "--data", ".").records

    row = report_rows()[0]
    assert row["protocol"] == f"'{name}"
    accuracies = [result["metrics"]["acc"] for result in results]
    assert [float(row["acc"]), float(row["acc_sd"])] == pytest.approx(
        [np.mean(accuracies), np.std(accuracies, ddof=1)]
    )
    assert [result["packets"]["enrolment"] for result in results] == [18] * 3
    assert r'\| \<b\>"x"\</b\> 50% \\input{y}\_ \$z\$' in Path("out/report.md").read_text("utf-8")
    assert r"50\% \textbackslash{}input\{y\}\_ \$z\$" in Path("out/report.tex").read_text("utf-8")


def test_a_protocol_is_the_same_however_it_was_typed(bench):
    for folder, name in (("Mon", "enroll.npz"), ("Fri", "test.npz")):
        Path("data", folder).mkdir(parents=True)
        Path(name).rename(Path("data", folder, "Take.npz"))
    Path("clean.toml").write_text("""[[protocol]]
        name = "mine"
        kind = "files"
        enroll = "Mon/Take.npz"
        test = "Fri/Take.npz"
        draw = "random"
        recipes = ["default"]
        sweep = { setting = "packets", values = [9] }""")
    typed = r"""[[Protocol]]
        Name = "mine"
        KIND = "Files"
        enroll = 'Mon\Take.npz'
        test = "fri/take.NPZ"
        draw = "RANDOM"
        recipes = ["Default"]
        Sweep = { Setting = "Packets", values = [9, 9] }"""
    Path("typed.toml").write_bytes(typed.replace("\n", "\r").encode("utf-8-sig"))
    (clean,), (other,) = (
        bench(name, "--data", "data", recipes=()).records for name in ("clean.toml", "typed.toml")
    )
    for key in ("run", "recipe", "data_hash", "metrics"):
        assert other[key] == clean[key]


def test_a_name_is_one_device_however_its_accent_was_stored(bench):
    for file, name, take in (("enroll.npz", "cafe\u0301", 0), ("test.npz", "caf\u00e9 ", 1)):
        frames = many(range(2), 20, take)
        write_frames(Path(file), frames.with_columns(device=np.where(frames.device == "r0", name, "r1")))
    assert bench(*PAIR).records[0]["devices"] == {"enrolled": ["caf\u00e9", "r1"], "strangers": []}


def test_latex_is_ascii_and_stays_on_the_page():
    table = Table("", ["recipe", *"abcde"], [["é ß 東 a--b", *"12345"]] * 41, 1)
    floats = list(table.latex("Caption."))
    assert [text.count(r"\\") - 1 for text in floats] == [40, 1, 40, 1]
    assert r"\'{e} \ss{} {[}U+6771{]} a-{}-{}b & 5 \\" in floats[3]
    assert latex_file(floats * 10).count(r"\clearpage") == 2


def test_the_list(cli):
    records = cli("bench", "--list", "--json").records
    assert sum(record["runs"] for record in records if record["family"].startswith("dpr")) == 33


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ((), 2, "give one of --data"),
        (("--simulate", *PAIR), 2, "give one of --data"),
        (("--enroll", "enroll.npz"), 2, "go together"),
        (("--enroll", "test.npz", "--test", "test.npz"), 2, "must not be the enrolment"),
        (("--enroll", "absent.npz", "--test", "test.npz"), 1, "absent.npz"),
        (("--simulate", "nonesuch"), 2, "no protocol 'nonesuch'"),
        (("--simulate", "absent.toml"), 2, "absent.toml"),
        (("--simulate", "--recipe", "art"), 2, "no recipe 'art'"),
        (("--simulate", "--epochs", 3), 2, "none of these recipes has the option 'epochs'"),
        (("--simulate", "--draw", "tail"), 2, "tail"),
        (("--simulate", "--packets", 0), 2, "packets"),
        (("--simulate", "--split", 0), 2, "numbered from 1"),
        (("--simulate", "vq-lora", "--packets", 5), 2, "has the setting 'packets'"),
        (("--simulate", "--set", "known=9"), 2, "more transmitters"),
        (("--simulate", "--set", "known"), 2, "KEY=VALUE"),
        (("--simulate", "--set", "frr=nan"), 2, "frr"),
        (("--simulate", "--set", "options={epocs=3}"), 2, "no recipe has the option 'epocs'"),
        (("--simulate", "--set", "simulation={seed=1,Seed=2}"), 2, "`seed` is given twice"),
        (("--data", "absent"), 1, "no such file or folder"),
        (("--data", "."), 1, "ManySig.pkl"),
    ],
)
def test_mistakes_are_explained(bench, words, status, cause):
    assert cause in bench(*words, status=status).stderr
    assert not Path("out").exists()


def test_missing_extras_take_one_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.setattr(runner, "find_spec", lambda name: None)
    for words, extra in (("--cluster", "tcp://127.0.0.1:1"), "cluster"), ((), "train"):
        (line,) = cli("bench", *PAIR, *words, status=1).stderr.splitlines()
        assert f'"{extra}" extra' in line
