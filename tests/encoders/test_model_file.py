"""Whatever the bytes, a model file gives a network that runs within bounds, or an error with its name."""

import contextlib
import io
import json
import os
import pickle
import sqlite3
import struct
import sys
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass

import numpy as np
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from made_models import CARD, content, network, onnx
from radios import many

from emitprint import Registry, storage
from emitprint.encoders import model as model_file
from emitprint.encoders.model import Model
from emitprint.encoders.network import sandbox
from emitprint.encoders.network.cost import foreseen
from emitprint.encoders.network.messages import read_model
from emitprint.encoders.network.runner import Network
from emitprint.encoders.network.shapes import RULES
from emitprint.encoders.network.worker import start_session
from emitprint.errors import EmitprintError, InputError, UsageError
from emitprint.io.frames import Frames

thoroughly = settings(
    max_examples=int(os.environ.get("EMITPRINT_FUZZ_EXAMPLES", 150)),
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
pytestmark = pytest.mark.filterwarnings("error")

FRAMES = Frames.of(np.random.default_rng(0).normal(size=(7, 32, 2)), 1e6, signal="ble")
PREAMBLE = {"i": [1.0] * 8, "q": [0.0] * 8, "period": 2, "first": 0, "last": 8}
LAYERS = """
    image = Unsqueeze(samples, two)
    maps = Conv<kernel_shape = [1, 3], pads = [0, 1, 0, 1], strides = [1, 2]>(image, filters)
    pooled = MaxPool<kernel_shape = [1, 2]>(maps)
    size = Shape<end = 1>(pooled)
    shape = Concat<axis = 0>(size, rest)
    embedding = Reshape(pooled, shape)
"""
LAYERED = network(
    LAYERS, gives="float[n, 60] embedding", two=[2], rest=[-1], filters=np.ones((4, 2, 1, 3), np.float32)
)


@pytest.fixture(autouse=True)
def memory_cap():
    """A gibibyte more than the process has now, where the system enforces such a limit."""
    Model(content())  # so that ONNX Runtime is loaded
    if sys.platform != "linux":
        yield
        return
    process = psutil.Process()
    usual = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + (1 << 30), usual[1]))
    yield
    process.rlimit(psutil.RLIMIT_AS, usual)


@pytest.fixture(autouse=True)
def tight_limits(monkeypatch):
    monkeypatch.setattr(sandbox, "SECONDS", 0.3)
    monkeypatch.setattr(sandbox, "MEMORY", 200 << 20)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bad.model"


def besides(nodes, **constants):
    """A sound network that adds the largest of `x`, which `nodes` make."""
    ending = "top = ReduceMax<keepdims = 0>(x) real = Cast<to = 1>(top) embedding = Add(sums, real)"
    return content(network(f"sums = MatMul(samples, ones)\n{nodes}\n{ending}", **constants))


def altered(change):
    model = network()
    change(model)
    return content(model)


def declared_shape(model):
    model.graph.initializer[0].dims[0] = 10**12


def outside_data(tensor):
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")


def outside_constant(model):
    outside_data(tensor := model.graph.initializer.pop())
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["ones"], value=tensor))


def outside_in_a_branch(model):
    outside_constant(model)
    branch = onnx.helper.make_graph(
        [model.graph.node.pop(0)], "branch", [], [onnx.ValueInfoProto(name="ones")]
    )
    model.graph.node.add(op_type="If", attribute=[onnx.helper.make_attribute("then_branch", branch)])


def own_function(model):
    model.graph.node[0].domain = "mine"
    model.opset_import.add(domain="mine", version=1)
    model.functions.add(domain="mine", name="MatMul", node=model.graph.node)  # which calls itself


def huge_array():
    header = json.dumps({"seen": {"dtype": "I64", "shape": [10**12, 3], "data_offsets": [0, 24 * 10**12]}})
    return struct.pack("<Q", len(header)) + header.encode()


def doubling(operator, times):
    steps = "\n".join(f"x{step + 1} = {operator}(x{step}, x{step})" for step in range(times))
    return f"{steps}\n x = Identity(x{times})"


ENDLESS = """x = Loop<body = body (int64 i, bool c, float[32] a) => (bool d, float[32] b) {
    d = Identity(c)
    b = Identity(a)
}>(forever, yes, ones)"""
TOO_MUCH = "does not run: .*(takes more than|alloc|overflow)"
LONG = {"one": np.float32(1), "size": [1, 1, 10**6]}
BAD = {
    "empty": (lambda: b"", "not a model"),
    "a pickle": (lambda: pickle.dumps({"weights": 1}), "not a model"),
    "cut short": (lambda: content()[:-30], "not a model"),
    "a flipped byte": (lambda: content().replace(b"MatMul", b"MatMol"), "damaged"),
    "no arrays": (lambda: content(arrays={}), "not a model"),
    "a huge array": (lambda: content(members={"arrays.safetensors": huge_array()}), "damaged"),
    "a newer format": (lambda: content(format=2, recipe=None), "format 2.*upgrade"),
    "a broken card": (lambda: content(members={"card.json": "{"}), "card is not valid"),
    "a deep card": (lambda: content(members={"card.json": '{"a":' + "[" * 10**6}), "damaged"),
    "a long card": (lambda: content(recipe=" " * (5 << 20)), "card may be at most"),
    "a zip bomb": (lambda: content(members={"a": bytes(8 << 20)}, packing=zipfile.ZIP_DEFLATED), "unpack"),
    "unbounded unpacking": (lambda: content(packing=zipfile.ZIP_BZIP2), "stored or deflated"),
    "no graph": (lambda: content(members={"encoder.onnx": b"nonsense"}), "not an ONNX graph"),
    "another width": (lambda: content(intake={"width": 64}), "invalid dimensions.*Got: 64"),
    "a huge width": (lambda: content(intake={"width": 10**9}), "width"),
    "a huge rate": (lambda: content(intake={"sample_rate": 1e300}), "sample_rate"),
    "another transform": (lambda: content(intake={"transform": "spectrogram"}), "Invalid rank"),
    "features": (lambda: content(intake={"features": 3}), "features"),
    "a long preamble": (
        lambda: content(intake={"preamble": PREAMBLE | {"i": [1] * 99, "q": [1] * 99}}),
        "longer",
    ),
    "a silent preamble": (lambda: content(intake={"preamble": PREAMBLE | {"i": [0] * 8}}), "silent"),
    "huge classes": (lambda: content(classes=10**12), "classes"),
    "other classes seen": (lambda: content(arrays={"seen": np.array([[0, 2, 1]])}), "says 2 classes"),
    "no embedding": (lambda: content(network("z = MatMul(samples, ones)", gives="float z")), "no embedding"),
    "one row for all": (lambda: content(network("embedding = ReduceMax<axes = [0]>(samples)")), "one row"),
    "not finite": (lambda: content(network(ones=np.full(32, np.nan, np.float32))), "finite"),
    "a fixed batch": (
        lambda: content(network(takes="float[1000000000, 2, 32] samples")),
        "invalid dimensions",
    ),
    "huge weights": (lambda: altered(declared_shape), "does not run"),
    "outside weights": (
        lambda: altered(lambda model: outside_data(model.graph.initializer[0])),
        "another file",
    ),
    "an outside constant": (lambda: altered(outside_constant), "another file"),
    "an outside constant in a branch": (lambda: altered(outside_in_a_branch), "another file"),
    "a function": (lambda: altered(own_function), "'MatMul' of 'mine', which is not allowed"),
    "an endless loop": (lambda: besides(ENDLESS, forever=2**62, yes=True), "CPU seconds"),
    "a huge constant": (lambda: besides("x = ConstantOfShape(size)", size=[10**11]), TOO_MUCH),
    "a huge broadcast": (lambda: besides("x = Expand(ones, size)", size=[10**10, 1]), TOO_MUCH),
    "doubling sizes": (
        lambda: besides(doubling("Concat<axis = 0>", 40), x0=np.ones(1, np.float32)),
        TOO_MUCH,
    ),
    "doubling axes": (lambda: besides(doubling("Gather", 40), x0=[[0]]), TOO_MUCH),
    "a long convolution": (
        lambda: besides("a = Expand(one, size) x = Conv<pads = [999999, 999999]>(a, a)", **LONG),
        TOO_MUCH,
    ),
    "a long pooling": (
        lambda: besides("a = Expand(one, size) x = AveragePool<kernel_shape = [500000]>(a)", **LONG),
        "CPU seconds",
    ),
    "a whole number over zero": (
        lambda: besides("a = Cast<to = 7>(samples) b = Sub(a, a) x = Div(a, b)"),
        "does not run",
    ),
    "a quotient that overflows": (
        lambda: besides("x = Div(low, minus)", low=[-(2**63)], minus=[-1]),
        "does not run",
    ),
    "a wrong type": (lambda: besides("x = Add(ones, whole)", whole=[1]), "does not run"),
    "a huge embedding": (
        lambda: content(network("a = MatMul(samples, ones) embedding = Tile(a, size)", size=[1, 6 * 10**5])),
        "numbers a window",
    ),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_file_is_refused_by_name(path, monkeypatch, fault):
    make, message = BAD[fault]
    monkeypatch.chdir(path.parent)
    (path.parent / "weights.bin").write_bytes(np.ones(32, np.float32).tobytes())
    path.write_bytes(make())
    with pytest.raises(InputError, match=rf"(?s)bad\.model: .*{message}"):
        Model.read(path)
    assert Model(content(LAYERED)).embed(FRAMES).shape == (7, 60)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(InputError):
            Model.read(path)


@pytest.mark.parametrize("packing", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_size_limit_holds_packed_and_unpacked(path, monkeypatch, packing):
    monkeypatch.setattr(model_file, "LARGEST_MODEL", 1 << 20)
    path.write_bytes(content(members={"encoder.onnx": bytes(2 << 20)}, packing=packing))
    with pytest.raises(InputError, match="at most 1 MiB"):
        Model.read(path)


def test_a_bomb_that_understates_its_size_is_not_unpacked(path):
    size = 32 << 20
    bomb = content(members={"encoder.onnx": bytes(size)}, packing=zipfile.ZIP_DEFLATED)
    path.write_bytes(bomb.replace(struct.pack("<I", size), struct.pack("<I", 100)))
    tracemalloc.start()
    with pytest.raises(InputError, match="damaged"):
        Model.read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 10


def test_a_graph_that_swells_with_its_batch_gets_smaller_batches():
    square = "a = Shape<end = 1>(samples) b = Mul(a, a) c = Mul(b, size) x = ConstantOfShape(c)"
    model = Model(besides(square, size=[4 * 10**6]))
    np.testing.assert_allclose(model.embed(FRAMES), Model(content()).embed(FRAMES), atol=1e-5)


def test_a_graph_that_loops_only_on_real_bursts_is_stopped_there():
    model = Model(
        besides(
            f"a = ReduceMin<keepdims = 0>(samples) yes = Less(a, zero) {ENDLESS}",
            forever=2**62,
            zero=np.float32(0),
        )
    )
    with pytest.raises(EmitprintError, match=r"fails on these bursts.*CPU seconds"):
        model.embed(FRAMES[:2])


def test_the_limits_can_be_raised_for_a_trusted_model(monkeypatch):
    monkeypatch.setenv(sandbox.VARIABLE, "20")
    assert Model(BAD["a huge embedding"][0]()).embed(FRAMES[:1]).shape == (1, 12 * 10**5)
    monkeypatch.setenv(sandbox.VARIABLE, "plenty")
    with pytest.raises(ValueError, match="positive number"):
        Model(besides("x = Neg(ones)"))


def test_two_models_share_the_sandbox_between_threads():
    models = [Model(besides("x = Neg(size)", size=[size])) for size in (1, 2)]
    with ThreadPoolExecutor(4) as pool:
        vectors = list(pool.map(lambda model: model.embed(FRAMES), models * 4))
    sums = Model(content()).embed(FRAMES)
    np.testing.assert_allclose(vectors, [sums - 1, sums - 2] * 4, atol=1e-5)


def test_a_card_cannot_ask_for_endless_upsampling():
    with pytest.raises(UsageError, match="too far"):
        Model(content(intake={"sample_rate": 1e12})).embed(FRAMES)


def test_a_registry_names_itself_when_its_model_is_refused(tmp_path):
    path, sound = tmp_path / "site.db", content(intake={"signal": None})
    with Registry(path) as registry:
        registry.enroll(many(range(3), 20), recipe="knn", model=Model(sound))
    hostile = make_dataclass("Stored", ["content"])(BAD["an endless loop"][0]())
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE blobs SET content = ?", [storage.dump(hostile)])
    with Registry(path) as registry, pytest.raises(InputError, match=r"site\.db: .*CPU seconds"):
        registry.identify(many([0]))


def runs_or_is_refused(path, file):
    """Whether it was read."""
    path.write_bytes(file)
    try:
        model = Model.read(path)
    except InputError as error:
        assert error.source == str(path)  # noqa: PT017
        return False
    with contextlib.suppress(EmitprintError):  # such as another signal
        assert len(model.embed(FRAMES)) == len(FRAMES)
    return True


@st.composite
def damaged(draw, sound):
    changed = bytearray(sound)
    for _ in range(draw(st.integers(1, 3))):
        place = draw(st.integers(0, len(sound) - 1))
        changed[place : place + 1] = draw(st.binary(min_size=1, max_size=1) | st.just(b"\xff" * 4 + b"\x7f"))
    return bytes(changed[: draw(st.none() | st.integers(0, len(sound)))])


@thoroughly
@given(damaged(content(LAYERED)) | damaged(content(LAYERED, packing=zipfile.ZIP_DEFLATED)))
def test_a_damaged_archive(path, file):
    runs_or_is_refused(path, file)


@thoroughly
@given(st.data(), st.sampled_from(["card.json", "encoder.onnx", "encoder.onnx", "arrays.safetensors"]))
def test_a_damaged_member_under_a_sound_checksum(path, data, name):
    sound = zipfile.ZipFile(io.BytesIO(content(LAYERED))).read(name)
    runs_or_is_refused(path, content(LAYERED, members={name: data.draw(damaged(sound))}))


NUMBERS = st.integers(-3, 4) | st.sampled_from([32, 10**4, 2**31 - 1, 10**12, 2**63 - 1, -(2**63)])
VALUES = NUMBERS | st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([None, "", [], {}])


@thoroughly
@given(
    st.dictionaries(
        st.sampled_from(["sample_rate", "signal", "width", "windows", "features"]), VALUES, max_size=1
    ),
    st.dictionaries(st.sampled_from(["period", "first", "last", "chirps"]), VALUES, max_size=1),
)
def test_any_card(path, intake, preamble):
    model = network(takes="float[n, 2, 32] samples, float[n, 3] features")
    runs_or_is_refused(path, content(model, intake={"features": 3, "preamble": PREAMBLE | preamble} | intake))


@thoroughly
@given(st.data(), st.sampled_from(sorted(RULES)))
def test_any_operator_with_any_numbers_is_refused_or_has_the_shape_foreseen(data, operator):
    schema, lists = onnx.defs.get_schema(operator, 17), st.lists(NUMBERS, min_size=1, max_size=4)
    kinds = {"INT": NUMBERS, "INTS": lists}
    offered = {
        name: kinds[one.type.name] for name, one in schema.attributes.items() if one.type.name in kinds
    }
    names = st.sampled_from(["samples", "samples", "ones", "first", "second", "filters"])
    inputs = data.draw(st.lists(names, min_size=schema.min_input, max_size=min(schema.max_input, 9)))
    attributes = data.draw(st.fixed_dictionaries({}, optional=offered))
    constants = {
        "first": data.draw(lists),
        "second": data.draw(lists),
        "filters": np.ones((4, 2, 3), np.float32),
    }
    model = network(**constants)
    model.graph.node.append(onnx.helper.make_node(operator, inputs, ["x"], **attributes))
    model.graph.output.add(name="x")
    graph, samples = model.SerializeToString(), np.ones((1, 2, 32), np.float32)
    try:
        local = Network(graph, CARD.intake).local
    except ValueError:
        return
    if local:
        (made,) = start_session(graph).run(["x"], {"samples": samples})
        *_, (_, _, result) = foreseen(read_model(graph).graph, {"samples": samples.shape})
        assert result.shape == made.shape
