"""Runs the examples in the README and the docs, each page in order, on simulated captures.

A block that needs a radio or a download is preceded by `<!-- not run: why -->`.
"""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

from emitprint.io.datatypes import parse_datatype
from emitprint.io.names import read_name
from emitprint.recipes.sharing import training_spec
from emitprint.simulate import Site
from emitprint.specs import with_options

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: .*?-->\s*)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RECORDING = re.compile(r"\w+_[\d.]+M_\d+(k|Msps)\.\w+")


def examples(page):
    """The Python blocks, and the lines that run emitprint. Nothing that opens a connection is among them."""
    for skipped, kind, code in BLOCK.findall(page.read_text("utf-8")):
        lines = [line for line in code.replace("\\\n", " ").splitlines() if line.startswith("emitprint ")]
        for example in () if skipped else [code] if kind == "python" else lines:
            if not re.search(r"://|soapy:|^emitprint serve ", example):
                yield kind, example


def write(path, recording):
    path.parent.mkdir(parents=True, exist_ok=True)
    datatype = parse_datatype(path.suffix[1:])
    path.write_bytes(b"".join(bytes(datatype.encode(block.samples)) for block in recording.blocks()))


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    root, site = tmp_path_factory.mktemp("captures"), Site("ook", seed=3, snr_db=25, spread=3)
    for take, folder in enumerate(["enroll", "fleet", "attic"]):
        for device, name in enumerate(["porch", "shed", "gate"]):
            write(root / folder / name / "g001_433.92M_250k.cu8", site.recording([device], 5, take=take))
    write(root / "today" / "g101_433.92M_250k.cu8", site.recording(5, 6, take=9))
    return root


def supply_recording(name, words):
    """An example may name a recording of its signal, at any rate."""
    signal = words[words.index("--signal") + 1].partition(":")[0] if "--signal" in words else "ook"
    write(Path(name), Site(signal, sample_rate=read_name(name).sample_rate).recording(3, 5))


def briefly_trained(words):
    return [
        with_options(word, epochs=1) if before == "--recipe" and training_spec(word) else word
        for before, word in zip([None, *words], words, strict=False)
    ]


def run_command(cli, words):
    for name in filter(RECORDING.fullmatch, words):
        supply_recording(name, words)
    if words[1:2] == ["site.db"] and words[0] != "enroll" and not Path("site.db").exists():
        cli("enroll", "site.db", "captures/enroll")
    cli(*briefly_trained(words))


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.stem)
def test_examples_run(page, cli, captures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(captures, "captures")
    for kind, code in examples(page):
        if kind != "python":
            run_command(cli, shlex.split(code, comments=True)[1:])
        elif code.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, None, 0)
            assert doctest.DocTestRunner().run(test).failed == 0
        else:
            exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!https?:)(.*?)\)", page.read_text("utf-8"))
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
