"""Whatever the bytes, a reader gives samples or an InputError."""

import contextlib
import gzip
import io
import json
import os
import pickle
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from made_files import tar, zipped

from emitprint.errors import InputError
from emitprint.io.folders import find_files
from emitprint.io.live.link import LinkDownError
from emitprint.io.live.zmq_tags import split_header
from emitprint.io.names import read_name
from emitprint.io.opening import open_file
from emitprint.io.sources import Overrides, Recording

thoroughly = settings(max_examples=int(os.environ.get("EMITPRINT_FUZZ_EXAMPLES", 100)))
pytestmark = pytest.mark.filterwarnings("error")

SAMPLES = np.arange(64, dtype=np.float32).tobytes()
METADATA = {
    "global": {"core:datatype": "cf32_le", "core:sample_rate": 1e6, "core:offset": 1, "core:num_channels": 1},
    "captures": [
        {"core:sample_start": 1, "core:frequency": 1e9, "core:datetime": "2020-01-01T00:00:00Z"},
        {"core:sample_start": 9, "core:global_index": 20, "core:header_bytes": 8, "core:length": 3},
    ],
    "annotations": [{"core:sample_start": 3, "core:sample_count": 4, "core:label": "a"}],
}
PAIR = {"é.sigmf-meta": json.dumps(METADATA).encode(), "é.sigmf-data": SAMPLES}
ARRAYS = {"iq": np.ones((2, 3), np.complex64), "sample_rate": 1e6, "device": ["a", "b"], "length": [3, 2]}


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def wisig(protocol):
    names = {"tx_list": ["t"], "rx_list": ["r"], "capture_date_list": ["d"], "equalized_list": [0, 1]}
    cells = [np.zeros((0, 256, 2)), np.ones((1, 256, 2), np.float16)]
    return pickle.dumps(names | {"data": [[[cells]]]}, protocol)


def wav(container):
    return written(lambda buffer: soundfile.write(buffer, np.zeros((9, 2)), 8000, "PCM_16", format=container))


NPY = {f"{name}.npy": written(lambda buffer, v=values: np.save(buffer, v)) for name, values in ARRAYS.items()}
SEEDS = {
    "plain.wav": wav("WAV") + b"auxi\x24\0\0\0" + struct.pack("<8H20x", 2020, 1, 1, 1, 1, 1, 1, 1),
    "long.wav": wav("RF64"),
    "x.sigmf-meta": json.dumps(METADATA).encode(),
    "x.sigmf": tar(PAIR)[:5120],
    "x.sigmf.gz": gzip.compress(tar(PAIR), mtime=0),
    "x.sigmf.zip": zipped({"x.sigmf-meta": json.dumps(METADATA), "x.sigmf-data": SAMPLES}),
    "x.npz": zipped(NPY),
    "old.pkl": wisig(3),
    "new.pkl": wisig(5),
}
patches = st.binary(min_size=1, max_size=4) | st.sampled_from(
    [b"\0" * 4, b"\xff" * 4, b"\xff" * 8, b"-", b"9" * 9]
)


@st.composite
def damaged(draw, content):
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        place, patch = draw(st.integers(0, len(content))), draw(patches)
        content[place : place + draw(st.sampled_from([len(patch), len(patch), 0, len(content)]))] = patch
    return bytes(content)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "x.sigmf-data").write_bytes(SAMPLES)
    return folder


def read_whole(path, content):
    path.write_bytes(content)
    try:
        find_files(path.parent)
        for source in open_file(path, Overrides()):
            if isinstance(source, Recording):
                assert sum(len(block.samples) for block in source.blocks(5)) == source.samples
                assert all(
                    0 <= note.start < note.start + note.length <= source.samples
                    for note in source.annotations
                )
            else:
                assert sum(map(len, source.batches())) == source.count
    finally:
        path.unlink()


@pytest.mark.parametrize("name", SEEDS)
def test_the_seeds_are_readable(name, folder):
    read_whole(folder / name, SEEDS[name])


@pytest.mark.parametrize("name", SEEDS)
@thoroughly
@given(st.data())
def test_damaged_files(name, folder, data_):
    with contextlib.suppress(InputError):
        read_whole(folder / name, data_.draw(damaged(SEEDS[name])))


@thoroughly
@given(st.sampled_from(list(NPY)).flatmap(lambda name: st.fixed_dictionaries({name: damaged(NPY[name])})))
def test_damaged_arrays_in_a_sound_zip(folder, members):
    with contextlib.suppress(InputError):
        read_whole(folder / "x.npz", zipped(NPY | members))


values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 40) | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
FIELDS = (
    "datatype sample_rate offset num_channels dataset trailing_bytes extensions sample_start sample_count"
)
fields = st.sampled_from(f"{FIELDS} frequency datetime global_index header_bytes length label".split())


@thoroughly
@given(st.lists(st.tuples(st.integers(0, 3), fields, values), min_size=1, max_size=4), st.booleans())
def test_metadata_with_any_values(folder, changes, wrapped):
    metadata = json.loads(json.dumps(METADATA))
    for place, field, value in changes:
        [metadata["global"], *metadata["captures"], *metadata["annotations"]][place][f"core:{field}"] = value
    with contextlib.suppress(InputError):
        read_whole(
            folder / "x.sigmf-meta", json.dumps({"_metadata": metadata} if wrapped else metadata).encode()
        )


WORDS = [
    "gqrx",
    "_",
    "-",
    ".",
    ",",
    "Z",
    "T",
    "Hz",
    "Sps",
    "M",
    "k",
    "K",
    "fc",
    "g",
    "20240131",
    "120000",
    "9" * 60,
]


@thoroughly
@given(
    st.lists(st.sampled_from(WORDS) | st.text("0123456789", max_size=9) | st.text(max_size=2), max_size=14)
)
def test_file_names(words):
    facts = read_name("".join(words))
    assert all(value is None or value > 0 for value in (facts.sample_rate, facts.frequency))


TAGGED = (
    struct.pack("=HBQQQ", 0x5FF0, 1, 7, 1, 7) + b"\2\0\1k" + b"\x0c\0\0\0\2\6\x0a\2\0\0\0\1\1\0ab" + b"\1IQ"
)


@thoroughly
@given(damaged(TAGGED))
def test_zmq_tags(message):
    assert split_header(TAGGED) == (7, b"IQ")
    with contextlib.suppress(LinkDownError):
        assert message.endswith(split_header(message)[1])
