import gzip
import json
import lzma
import tarfile

import numpy as np
import pytest
import sigmf
import soundfile
from made_files import samples_of, tar, zipped

from emitprint.errors import InputError
from emitprint.io.opening import open_file
from emitprint.io.sigmf_writer import write_annotations, write_recording
from emitprint.io.sources import Annotation, Overrides


def core(**fields):
    return {f"core:{name}": value for name, value in fields.items()}


def document(captures=(), annotations=(), **fields):
    stated = core(**{"datatype": "cf32_le", "version": "1.2.5", "sample_rate": 1000} | fields)
    return json.dumps(
        {"global": stated, "captures": list(captures), "annotations": list(annotations)}
    ).encode()


@pytest.fixture
def pair(tmp_path, noise):
    def write(*args, content=None, **fields):
        content = noise(1000).tobytes() if content is None else content
        (tmp_path / fields.get("dataset", "x.sigmf-data")).write_bytes(content)
        (tmp_path / "x.sigmf-meta").write_bytes(document(*args, **fields))
        return tmp_path / "x.sigmf-meta"

    return write


def outline(recording):
    return [(block.start, len(block.samples), block.segment, block.frequency) for block in recording.blocks()]


PACKERS = {
    "x.sigmf": tar,
    "x.sigmf.gz": lambda members: gzip.compress(tar(members)),
    "x.sigmf.xz": lambda members: lzma.compress(tar(members), preset=0),
    "x.sigmf.zip": zipped,
}


@pytest.mark.parametrize("datatype", ["cu8", "ci8", "ci16_le", "ci16_be", "cu16_le", "ci32_le", "cf32_le"])
def test_what_is_written_is_valid_and_both_readers_agree(datatype, tmp_path, opened, noise):
    notes = [Annotation(np.int64(500), 10, "é"), Annotation(5, 20, None, 1e9 - 5, np.float32(1.5e9))]
    path = write_recording(tmp_path / "a.b", np.array_split(noise(999), 4), 2e6, 1e9, datatype, notes, "Test")
    theirs = sigmf.fromfile(str(path))
    theirs.validate()
    np.testing.assert_array_equal(theirs.read_samples(), noise(999))
    for name in ("a.b.sigmf-meta", "a.b.sigmf-data"):
        ours = opened(tmp_path / name)
        assert (ours.format, ours.sample_rate, ours.frequency) == (datatype, 2e6, 1e9)
        assert list(ours.annotations) == notes[::-1]
        np.testing.assert_array_equal(samples_of(ours), noise(999))


def test_retunes_gaps_and_pauses_start_segments_and_nothing_is_inherited(pair, opened):
    path = pair(
        [
            core(sample_start=0, frequency=1e9, global_index=5000),
            core(sample_start=100, frequency=1e9, global_index=5100),
            core(sample_start=200, frequency=1e9, global_index=5300),
            core(sample_start=300, frequency=2e9, datetime="2020-01-01T00:00:00.123456789Z"),
            core(sample_start=400, frequency=2e9, datetime="2020-01-01T00:00:00.224Z"),
            core(sample_start=500, frequency=2e9, datetime="2020-01-01T00:01:00Z"),
            core(sample_start=600),
            core(sample_start=5000, frequency=3e9),
        ]
    )
    expected = [
        (0, 200, 0, 1e9),
        (200, 100, 1, 1e9),
        (300, 200, 2, 2e9),
        (500, 100, 3, 2e9),
        (600, 400, 4, None),
    ]
    assert outline(opened(path)) == expected
    assert next(opened(path).blocks(start=350)).timestamp == pytest.approx(1577836800.173456, abs=1e-5)
    assert {block.frequency for block in opened(path, frequency=5.0).blocks()} == {5.0}


@pytest.mark.parametrize(("capture_base", "note_base"), [(7000, 7000), (0, 7000), (0, 0)])
def test_offset_is_subtracted_from_indices_that_include_it(capture_base, note_base, pair, opened):
    captures = [core(sample_start=capture_base + start, frequency=start + 1) for start in (0, 400)]
    notes = [
        core(sample_start=note_base + 10, label="a"),
        core(sample_start=note_base + 990, sample_count=50),
    ]
    recording = opened(pair(captures, notes, offset=7000))
    assert outline(recording) == [(0, 400, 0, 1), (400, 600, 1, 401)]
    assert recording.annotations == (Annotation(10, 390, "a"), Annotation(990, 10, None))


def test_header_bytes_accumulate(pair, tmp_path, opened):
    content = b"HEAD" + b"\xc0\x80" * 500 + b"HEAD" + b"\x40\x80" * 100 + b"end"
    captures = [core(sample_start=start, header_bytes=4) for start in (0, 500)]
    pair(captures, content=content, datatype="cu8", dataset="x.dat", trailing_bytes=3)
    for name in ("x.sigmf-meta", "x.dat"):
        assert samples_of(opened(tmp_path / name), size=77).tolist() == [0.5] * 500 + [-0.5] * 100


def test_channels_alternate(pair, opened, noise):
    recording = opened(pair(num_channels=4), format="channel3")
    np.testing.assert_array_equal(samples_of(recording, size=99), noise(1000)[2::4])


def test_sdrangel_captures_follow_one_another_by_length(pair, opened):
    path = pair([core(length=300, frequency=1), core(length=700, frequency=2)], extensions={"sdrangel": "1"})
    assert outline(opened(path)) == [(0, 300, 0, 1), (300, 700, 1, 2)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (document()[:40], "cut short"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"a":' * 100_000, "not valid JSON"),
        (document().decode().encode("utf-16"), "UTF-8"),
        (b"<html><body>", "web page"),
        (b"{}", "global"),
        (document(sample_rate=None), "--rate"),
        (document(sample_rate=-1), "--rate"),
        (document(sample_rate="fast"), "core:sample_rate"),
        (document(datatype="rf32_le"), "real samples"),
        (document(datatype="cf16"), "no SigMF datatype"),
        (document(num_channels=0), "0 channels"),
        (document(dataset="../x.dat"), "same folder"),
        (document(dataset="absent.dat"), "absent.dat is missing"),
        (document(trailing_bytes=10**9), "no samples"),
        (document(extensions=[{"name": "scrambled", "version": "1", "optional": False}]), "scrambled"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_metadata(content, cause, pair, opened):
    path = pair()
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        opened(path)


def test_a_byte_order_mark_is_ignored_and_lone_data_needs_a_format(pair, opened):
    path = pair()
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert opened(path).samples == 1000
    path.unlink()
    with pytest.raises(InputError, match=r"x\.sigmf-meta is missing"):
        opened(path.with_suffix(".sigmf-data"))
    assert opened(path.with_suffix(".sigmf-data"), format="cu8", sample_rate=1e3).samples == 4000


@pytest.mark.parametrize("name", PACKERS)
def test_an_archive_pairs_each_metadata_with_its_own_data(name, tmp_path, noise):
    members = {
        "b/r.sigmf-data": noise(30, seed=2).tobytes(),
        "a/r.sigmf-meta": document(sample_rate=1),
        "a/._r.sigmf-meta": b"\0\5\26\7",
        "all.sigmf-collection": b"{}",
        "a/r.sigmf-data": noise(20, seed=1).tobytes(),
        "b/r.sigmf-meta": document(sample_rate=2),
    }
    (tmp_path / name).write_bytes(PACKERS[name](members))
    first, second = open_file(tmp_path / name, Overrides())
    assert (first.part, first.sample_rate, second.part, second.sample_rate) == ("a/r", 1, "b/r", 2)
    np.testing.assert_array_equal(samples_of(first, size=7), noise(20, seed=1))
    np.testing.assert_array_equal(samples_of(second, start=11), noise(30, seed=2)[11:])
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", PACKERS)
def test_an_archive_of_the_sigmf_package(name, pair, tmp_path, opened, noise):
    sigmf.fromfile(str(pair([core(sample_start=0)]))).archive(str(tmp_path / name))
    np.testing.assert_array_equal(samples_of(opened(tmp_path / name)), noise(1000))


@pytest.mark.parametrize("name", PACKERS)
def test_bad_archives(name, tmp_path, opened, noise):
    pack, path = PACKERS[name], tmp_path / name
    whole = pack({"r.sigmf-meta": document(), "r.sigmf-data": noise(9000).tobytes()})
    for content, cause in [
        (pack({"../r.sigmf-meta": document(), "../r.sigmf-data": bytes(8)}), "leads outside"),
        (pack({"r.sigmf-meta": document()}), "no data"),
        (pack({"notes.txt": b"x"}), "holds no"),
        (whole[: len(whole) // 2], "cut short"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            samples_of(opened(path))


@pytest.mark.parametrize(
    ("name", "kind", "size", "cause"),
    [
        ("r.sigmf-data", tarfile.REGTYPE, 2**32, "would expand"),
        ("r.sigmf-meta", tarfile.REGTYPE, 2**27, "over 64 MiB"),
        ("long", tarfile.XHDTYPE, 2**32, "headers are too long"),
    ],
)
def test_bombs_are_refused_from_their_headers(name, kind, size, cause, tmp_path, opened):
    entry = tarfile.TarInfo(name)
    entry.type, entry.size = kind, size
    (tmp_path / "x.sigmf.gz").write_bytes(gzip.compress(entry.tobuf() + bytes(1 << 16)))
    with pytest.raises(InputError, match=cause):
        opened(tmp_path / "x.sigmf.gz")


def test_damage_that_tarfile_would_not_notice(tmp_path, opened):
    whole = tar({f"{name}.sigmf-{part}": document() for name in "ab" for part in ("meta", "data")})
    (tmp_path / "x.sigmf").write_bytes(whole.replace(b"b.sigmf-meta", b"c.sigmf-meta"))
    with pytest.raises(InputError, match="header is damaged"):
        opened(tmp_path / "x.sigmf")
    (tmp_path / "x.sigmf.gz").write_bytes(gzip.compress(whole, 0).replace(b"1000", b"2000"))
    with pytest.raises(InputError, match="CRC"):
        opened(tmp_path / "x.sigmf.gz")


BURSTS = [Annotation(300, 50, "door")]


@pytest.mark.parametrize("name", ["g1461444082_433.92M_250k.cf32", "x_433.92M.wav"])
def test_annotations_point_at_samples_beside_them(name, tmp_path, opened, noise):
    path = tmp_path / name
    if path.suffix == ".wav":
        soundfile.write(path, noise(1000).view(np.float32).reshape(-1, 2), 250_000, "PCM_16")
    else:
        noise(1000).tofile(path)
    before = opened(path)
    written = write_annotations(before, BURSTS, path.with_suffix(".sigmf-meta"))
    assert sorted(tmp_path.iterdir()) == sorted([path, written])
    sigmf.validate.validate(json.loads(written.read_text()))
    after = opened(written)
    assert (after.sample_rate, after.frequency, list(after.annotations)) == (250e3, 433.92e6, BURSTS)
    assert next(after.blocks()).timestamp == next(before.blocks()).timestamp
    np.testing.assert_array_equal(samples_of(after), noise(1000))


def test_annotating_keeps_the_users_metadata_and_replaces_only_its_own(pair, opened):
    theirs = core(sample_start=7400, sample_count=5, label="mine") | {"lab:mood": "good"}
    path = pair([core(sample_start=7000)], [theirs], offset=7000, author="A. User")
    original = json.loads(path.read_text())
    write_annotations(opened(path), [Annotation(1, 2, None)], path)
    write_annotations(opened(path), BURSTS, path)
    ours = core(sample_start=7300, sample_count=50, comment="door", generator="emitprint")
    assert json.loads(path.read_text()) == original | {"annotations": [ours, theirs]}


def test_a_label_typed_into_an_earlier_mark_survives(pair, opened):
    path = pair()
    marks = [Annotation(1, 2, None), Annotation(5, 2, None)]
    edited = json.loads(write_annotations(opened(path), marks, path).read_text())
    edited["annotations"][0]["core:label"] = "gate"
    path.write_text(json.dumps(edited))
    write_annotations(opened(path), marks, path)
    assert opened(path).annotations == (Annotation(1, 2, "gate"), marks[1])


def test_annotating_elsewhere_copies_and_never_overwrites_another_recording(pair, tmp_path, opened, noise):
    path = pair([core(sample_start=0, frequency=5), core(sample_start=400, frequency=5, global_index=900)])
    out = tmp_path / "out" / "y.sigmf-meta"
    for _ in range(2):
        copy = opened(write_annotations(opened(path), BURSTS, out))
        assert list(copy.annotations) == BURSTS
        assert outline(copy) == outline(opened(path))
        np.testing.assert_array_equal(samples_of(copy), noise(1000))
    before = out.read_bytes()
    with pytest.raises(InputError, match="another recording"):
        write_annotations(opened(pair(content=bytes(8000))), BURSTS, out)
    assert out.read_bytes() == before
    out.unlink()
    with pytest.raises(InputError, match="other samples"):
        write_annotations(opened(path), BURSTS, out)
