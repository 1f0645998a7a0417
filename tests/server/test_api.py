import io
import itertools
import json
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scene
import soundfile
from prometheus_client.parser import text_string_to_metric_families
from radios import bursts, many
from rtl_tcp_server import RtlTcpServer
from scene import ENROLLED, RATE, air, until

from emitprint import InputError
from emitprint.io.datatypes import CU8
from emitprint.io.frames_file import write_frames
from emitprint.io.sigmf_writer import write_recording
from emitprint.server import feed, receiving


def answer(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def names(client):
    return [device["device"] for device in answer(client.get("/api/devices"))]


def messages(response):
    lines = (line.partition(": ")[2] for line in response.iter_lines() if line and line[0] != ":")
    return ((kind, json.loads(next(lines))) for kind in lines)


def test_a_registry_that_does_not_exist_is_made_by_the_first_enrolment(serve, upload):
    client = serve()
    for path in ("devices", "sightings", "history", "alerts"):
        assert answer(client.get(f"/api/{path}")) == []
    for path in ("api/map", "api/timeline", "api/status", "metrics", "health"):
        assert client.get(path).is_success
    assert "enroll first" in client.post("/api/identify", files=upload(bursts(0))).json()["detail"]
    assert client.post("/api/discover").status_code == 409
    assert not client.registry.path.exists()
    enrolled = answer(client.post("/api/enroll", files=upload(many(range(2), 20))))
    assert [(one["device"], one["added"]) for one in enrolled["devices"]] == [("r0", 20), ("r1", 20)]


def test_identify_answers_as_the_command_does(client, cli, upload, tmp_path):
    frames = many([0, 1, 6], 4, take=1)
    write_frames(tmp_path / "today.npz", frames)
    expected = cli(
        "identify", client.registry.path, tmp_path / "today.npz", "--json", "--explain", "--no-remember"
    )
    result = answer(
        client.post("/api/identify?explain=true&remember=false", files=upload(frames, "today.npz"))
    )
    assert result == {"verdicts": [one | {"source": "today.npz"} for one in expected.records], "failures": []}
    assert answer(client.get("/api/sightings")) == []


def test_every_kind_of_recording_can_be_uploaded(serve, tmp_path):
    scene.enrol(tmp_path / "site.db")
    client, (stored, senders) = serve(), air(ENROLLED, 2)
    samples = CU8.decode(stored)
    meta = write_recording(tmp_path / "take", [samples], RATE, 433.92e6, "cu8")
    pair = {path.name: path.read_bytes() for path in (meta.with_suffix(".sigmf-data"), meta)}
    wav, archive = io.BytesIO(), io.BytesIO()
    soundfile.write(wav, samples.view(np.float32).reshape(-1, 2), RATE, "FLOAT", format="WAV")
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in pair:
            tar.add(tmp_path / name, f"take/{name}")
    uploads = [
        ("", {"g001_433.92M_250k.cu8": stored}),
        ("rate=250k&freq=433.92M&format=cu8", {"blob": stored}),
        ("freq=433.92M", {"take.wav": wav.getvalue()}),
        ("", pair),
        ("", {"take.sigmf": archive.getvalue()}),
    ]
    for query, files in uploads:
        result = answer(
            client.post(f"/api/identify?{query}", files=[("files", file) for file in files.items()])
        )
        assert [verdict["nearest"] for verdict in result["verdicts"]] == senders
        assert result["failures"] == []


def test_one_bad_file_does_not_stop_the_others_and_names_may_repeat(client, upload):
    files = [*upload(bursts(0, 2, take=1)), ("files", ("junk.npz", b"junk")), *upload(bursts(1, 3, take=1))]
    result = answer(client.post("/api/identify?fuse=file", files=files))
    assert [verdict["nearest"] for verdict in result["verdicts"]] == ["r0"] * 2 + ["r1"] * 3
    assert [failure.partition(":")[0] for failure in result["failures"]] == ["junk.npz"]


@pytest.mark.parametrize(
    ("path", "name", "content", "cause"),
    [
        ("identify", "empty.cu8", b"", "empty.cu8: is empty"),
        ("identify", "../../up/no_rate.cu8", bytes(range(256)), "no_rate.cu8: the sample rate is not stated"),
        ("identify", "alone.sigmf-data", bytes(64), "alone.sigmf-meta is missing"),
        ("identify", "alone.sigmf-meta", b'{"global": {"core:datatype": "cu8"}}', "alone.sigmf-"),
        ("identify", "set.h5", bytes(64), "cannot be uploaded"),
        ("identify?format=wisig", "set.bin", bytes(64), "cannot be uploaded"),
        ("identify", "x" * 300, bytes(64), "up to 200 bytes"),
        ("identify?rate=fast", "a.cu8", bytes(64), "not a rate"),
        ("identify?path=a.cu8", "a.cu8", bytes(64), "query.path"),
        ("identify?rate=1M", "nan.cf32", np.full(4096, np.nan, "f4").tobytes(), "nan.cf32: 2,048 of 2,048"),
        ("enroll?rate=1M&device=a&device_from=claimed", "a.cu8", bytes(64), "not both"),
    ],
)
def test_bad_uploads_are_explained_without_a_server_path(
    client, tmp_path, monkeypatch, path, name, content, cause
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    response = client.post(f"/api/{path}", files={"files": (name, content)})
    assert response.status_code == 400
    assert cause in response.json()["detail"]
    assert "scratch" not in response.text
    assert list(scratch.iterdir()) == []


def test_a_cause_that_files_share_is_given_once(client):
    files = [("files", (f"{name}.cu8", bytes(range(256)))) for name in "abc"]
    detail = client.post("/api/identify", files=files).json()["detail"]
    assert detail.startswith("a.cu8: the sample rate is not stated")
    assert detail.endswith("(likewise 2 more)")


def test_an_option_in_the_form_is_refused_rather_than_ignored(client, upload):
    response = client.post("/api/identify", files=upload(bursts(0)), data={"remember": "false"})
    assert "query string" in response.json()["detail"]
    assert "no file" in client.post("/api/identify", content=b"samples").json()["detail"]


def test_a_form_gives_its_files_whole_however_it_arrives(client, upload, monkeypatch):
    def post(body):
        pieces = (body[at : at + 997] for at in range(0, len(body), 997))
        return client.post("/api/identify?remember=false", content=pieces, headers=kind)

    monkeypatch.setattr(receiving, "_BYTES_A_TURN", 3000)
    files = [*upload(bursts(0, 9, take=1), "café; 1.npz"), *upload(bursts(1, 9, take=1), "b.npz")]
    form = client.build_request("POST", "/", files=files)
    body, kind = form.read(), {"Content-Type": form.headers["Content-Type"]}
    found = [(verdict["source"], verdict["nearest"]) for verdict in answer(post(body))["verdicts"]]
    assert found == [("café; 1.npz", "r0")] * 9 + [("b.npz", "r1")] * 9
    assert post(body[:-200]).json() == {"detail": "the upload was cut short"}
    assert "not multipart" in post(body.replace(b"Content-Type:", b"Content Type")).json()["detail"]
    monkeypatch.setattr(receiving, "MOST_FILES", 1)
    assert "up to 1 files" in post(body).json()["detail"]


def test_no_answer_shows_where_the_servers_files_are(client, cli, tmp_path):
    write_frames(tmp_path / "today.npz", bursts(0, take=1))
    cli("identify", client.registry.path, tmp_path / "today.npz")
    assert answer(client.get("/api/sightings"))[0]["source"] == "today.npz"
    assert answer(client.get("/api/status"))["registry"] == "site.db"
    answer(client.post("/api/undo"))
    assert client.post("/api/undo").json() == {"detail": "site.db: there is nothing to undo"}


def test_devices_are_discovered_and_edited(client, upload):
    def edit(verb, **body):
        return answer(client.post(f"/api/devices/{verb}", json=body))

    for radio, name in ((5, "new-1"), (8, "new-2")):
        answer(client.post("/api/identify", files=upload(bursts(radio, 20))))
        for query in ("?dry_run=true", ""):
            assert [new["device"] for new in answer(client.post(f"/api/discover{query}"))] == [name]
    assert [alert["event"] for alert in answer(client.get("/api/alerts"))].count("new_device") == 2
    assert client.post("/api/discover?dryrun=true").status_code == 400
    edit("rename", device="new-1", name="a/b ?#é")
    edit("confirm", devices=["new-2"])
    assert all(device["confirmed"] for device in answer(client.get("/api/devices")))
    assert edit("merge", devices=["r0", "r1"], into="both") == "both"
    assert edit("split", device="both", name="other", parts=2) == ["both", "other"]
    edit("forget", devices=["a/b ?#é"])
    assert set(answer(client.get("/api/map"))["devices"]) - {None} == {"both", "r2", "new-2", "other"}
    assert answer(client.post("/api/undo"))["summary"] == "forget a/b ?#é"
    assert "a/b ?#é" in answer(client.get("/api/map"))["devices"]
    edit("forget", devices=["new-2"], purge=True)
    assert answer(client.get("/api/history")) == answer(client.get("/api/alerts")) == []
    assert client.post("/api/devices/rename", json={"device": "r9", "name": "x"}).status_code == 409
    assert client.post("/api/devices/rename", json={"device": "r2", "name": "a\nb"}).status_code == 400


def test_several_receivers_post_to_one_registry(client, upload):
    calibration = answer(
        client.post("/api/calibrate?receiver=attic", files=upload(many(range(3), 8, take=9)))
    )
    assert (calibration["receiver"], calibration["devices"]) == ("attic", 3)
    for take, receiver in enumerate(("attic", "shed"), 1):
        answer(client.post(f"/api/identify?receiver={receiver}", files=upload(many([0, 6], 4, take))))
    sightings = answer(client.get("/api/sightings"))
    assert [sighting["receiver"] for sighting in sightings] == ["shed"] * 8 + ["attic"] * 8
    cells = answer(client.get("/api/timeline?seconds=600&steps=10"))["cells"]
    for device in ("r0", None):
        heard = sum(sighting["device"] == device for sighting in sightings)
        assert sum(cell["bursts"] for cell in cells if cell["device"] == device) == heard > 0


def test_the_stream_carries_verdicts_and_events_and_ends_with_the_server(client, upload):
    with (
        client.stream("GET", "/api/events") as everything,
        client.stream("GET", "/api/events?verdicts=0") as few,
    ):
        until(lambda: len(client.station.feed.listeners) == 2)
        answer(client.post("/api/identify?receiver=shed", files=upload(bursts(6, 6))))
        received = list(itertools.islice(messages(everything), 7))
        assert [kind for kind, _ in received] == ["verdict"] * 6 + ["stranger"]
        assert {(data["source"], data["receiver"]) for _, data in received} == {("frames.npz", "shed")}
        client.server.stop()
        assert list(messages(few)) == received[-1:]


def test_a_listener_that_falls_behind_is_told(client, upload, monkeypatch):
    monkeypatch.setattr(feed, "MOST_UNSENT_BYTES", 2)
    with client.stream("GET", "/api/events") as response:
        until(lambda: client.station.feed.listeners)
        answer(client.post("/api/identify", files=upload(bursts(0, 6, take=1))))
        assert list(itertools.islice(messages(response), 2))[1] == ("skipped", {"count": 5})
    until(lambda: not client.station.feed.listeners)


def test_metrics_are_what_prometheus_reads(client, upload):
    answer(client.post("/api/identify", files=upload(bursts(6, 6))))
    client.get("/api/no-such-route")
    families = text_string_to_metric_families(client.get("/metrics").text)
    values = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert values["emitprint_verdicts_total", "unknown"] == values[("emitprint_unknown_bursts",)] == 6
    assert values["emitprint_events_total", "stranger"] == 1
    assert values["emitprint_devices", "true"] == 3
    assert values["emitprint_request_seconds_count", "/api/identify", "200"] == 1
    assert values["emitprint_request_seconds_count", "other", "404"] == 1


def test_an_enrolment_by_another_process_is_picked_up(client, upload, tmp_path):
    def senders():
        result = answer(client.post("/api/identify", files=upload(bursts(6, 6, take=1))))
        return {verdict["device"] for verdict in result["verdicts"]}

    assert senders() == {None}
    write_frames(tmp_path / "newcomer.npz", bursts(6, 20))
    words = ["enroll", client.registry.path, tmp_path / "newcomer.npz"]
    subprocess.run([sys.executable, "-m", "emitprint", *words], capture_output=True, check=True)
    assert "r6" in senders()


def test_a_source_waits_for_the_first_enrolment_and_its_outage_shows(serve):
    with RtlTcpServer(itertools.repeat(air((0,), 4)[0]), sample_rate=RATE) as radio:
        client = serve(radio.url)
        assert answer(client.get("/api/status"))["source"]["state"] == "waiting"
        files = {"files": ("take_433.92M_250k.cu8", air((0,), 20, 0)[0])}
        assert "`device`" in client.post("/api/enroll", files=files).json()["detail"]
        answer(client.post("/api/enroll?device=porch", files=files))
        until(lambda: answer(client.get("/api/sightings?device=porch")))
        assert "emitprint_source_up 1" in client.get("/metrics").text
    until(lambda: client.get("/health").status_code == 503)
    assert answer(client.get("/api/alerts"))[0]["event"] == "outage"


def test_verdicts_that_cannot_be_stored_are_an_error_for_their_request_alone(client, upload, monkeypatch):
    def fail(batches):
        raise InputError(client.registry.path, "database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(client.registry, "remember", fail)
        response = client.post("/api/identify", files=upload(bursts(0, 2, take=1)))
    assert response.json() == {"detail": "site.db: database or disk is full"}
    answer(client.post("/api/identify", files=upload(bursts(0, 3, take=2))))
    assert len(answer(client.get("/api/sightings"))) == 3


def test_clients_get_right_answers_while_another_enrols(client, upload):
    requests = [(f"r{take % 3}", upload(bursts(take % 3, 2, take))) for take in range(1, 65)]
    newcomers = [upload(bursts(radio, 20)) for radio in (5, 6)]
    with ThreadPoolExecutor(33) as threads:
        enrolling = threads.submit(
            lambda: [answer(client.post("/api/enroll", files=one)) for one in newcomers]
        )
        results = threads.map(
            lambda request: answer(client.post("/api/identify", files=request[1])), requests
        )
        for (sender, _), result in zip(requests, results, strict=True):
            assert [verdict["nearest"] for verdict in result["verdicts"]] == [sender] * 2
        enrolling.result()
    assert names(client) == ["r0", "r1", "r2", "r5", "r6"]
    assert len(answer(client.get("/api/sightings?limit=1000"))) == 128
