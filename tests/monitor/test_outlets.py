import json
import queue
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import scene
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from scene import OPTIONS, STRANGER, until

from emitprint.errors import MissingExtraError
from emitprint.monitor import Event, outlets
from emitprint.monitor.outlets import Mqtt, Webhook


@pytest.fixture
def hook(monkeypatch):
    """An HTTP server that answers with the `statuses` given it, then with 204, whenever `ready` is set."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(outlets, "RETRY_SECONDS", (0.01, 0.01))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received.append((self.path, self.headers["Authorization"], body))
            server.ready.wait(60)
            self.send_response(server.statuses.pop(0) if server.statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.statuses, server.ready = [], [], threading.Event()
        server.ready.set()
        server.url = f"http://127.0.0.1:{server.server_port}/secret"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def broker(tmp_path):
    """Starts mosquitto on the port `broker.port` when it is called."""
    program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
    if not program:
        pytest.skip("mosquitto is not on PATH: apt-get install mosquitto")
    processes, clients = [], []

    def start():
        """Returns the queue of a client that has subscribed to everything."""
        (tmp_path / "mosquitto.conf").write_text(f"listener {start.port} 127.0.0.1\nallow_anonymous true\n")
        processes.append(subprocess.Popen([program, "-c", tmp_path / "mosquitto.conf"]))
        messages, subscribed = queue.Queue(), threading.Event()
        clients.append(client := Client(CallbackAPIVersion.VERSION2))
        client.on_connect = lambda *_: client.subscribe("#", qos=1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, message: messages.put((message.topic, json.loads(message.payload)))
        client.reconnect_delay_set(0.02, 0.02)
        client.connect_async("127.0.0.1", start.port)
        client.loop_start()
        until(subscribed.is_set)
        return messages

    with socket.create_server(("127.0.0.1", 0)) as probe:
        start.port = probe.getsockname()[1]
    yield start
    for client, process in zip(clients, processes, strict=True):
        client.disconnect()
        client.loop_stop()
        process.terminate()
        process.wait()


def test_watch_sends_its_events_to_a_webhook_and_to_mqtt(cli, site, tmp_path, hook, broker):
    messages = broker()
    path = scene.write(tmp_path / "air.cu8", (STRANGER,), 16)
    targets = ["--webhook", hook.url, "--mqtt", f"mqtt://127.0.0.1:{broker.port}/home/radio"]
    records = cli("watch", site, path, *OPTIONS, *targets, "--json", "--no-discover").records
    (event,) = [record for record in records if "event" in record]
    assert [body for *_, body in hook.received] == [event]
    assert messages.get(timeout=60) == ("home/radio/stranger", event)


def test_events_wait_for_a_broker_that_is_away(broker, caplog):
    outlet = Mqtt(f"mqtt://127.0.0.1:{broker.port}")
    outlet.send(Event("outage", "first"))
    until(lambda: "cannot be reached" in caplog.text)
    broker()
    outlet.close()
    assert "did not take" not in caplog.text


def test_a_stuck_webhook_holds_nobody_up_and_its_queue_is_bounded(hook, monkeypatch, caplog):
    monkeypatch.setattr(outlets, "MOST_QUEUED", 3)
    hook.ready.clear()
    outlet = Webhook(hook.url)
    for number in range(6):
        outlet.send(Event("stranger", str(number)))
        until(lambda: hook.received)
    hook.ready.set()
    outlet.close()
    assert [body["message"] for *_, body in hook.received] == ["0", "1", "2", "3"]
    assert caplog.text.count("was not sent") == 2


def test_a_webhook_is_retried_and_takes_credentials(hook):
    hook.statuses += [503, 429]
    outlet = Webhook(hook.url.replace("//", "//Aladdin:open%20sesame@"))
    outlet.send(Event("spoof", "it"))
    until(lambda: len(hook.received) == 3)
    outlet.close()
    # The example of RFC 7617.
    assert hook.received[2][:2] == ("/secret", "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==")


@pytest.mark.parametrize("status", [302, 404])
def test_a_refusal_is_logged_without_the_secret_in_the_address(hook, caplog, status):
    hook.statuses.append(status)
    outlet = Webhook(hook.url)
    outlet.send(Event("spoof", "it"))
    outlet.close()
    assert len(hook.received) == 1
    assert str(status) in caplog.text
    assert "secret" not in caplog.text


def test_mqtt_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "paho.mqtt.client", None)
    with pytest.raises(MissingExtraError, match='"live"'):
        Mqtt("mqtt://127.0.0.1:1")
