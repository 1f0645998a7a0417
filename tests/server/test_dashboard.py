"""The pages in headless Chromium, against a real server on loopback."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright
from radios import bursts, many

MARKUP = "<img src=x onerror=alert(1)> \"é' &amp;"
# The pages have no network, and one foreign name leads to loopback, as in DNS rebinding.
RESOLVING = "--host-resolver-rules=MAP rebound.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server", RESOLVING]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not on PATH: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the content policy or a pop-up."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
    assert faults == []


def drop(page, files):
    ((_, (name, content)),) = files
    script = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(script, [name, list(content)])


def test_an_operator_signs_in_enrols_and_identifies(page, serve, upload):
    client = serve()
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(client.server.url)
    page.get_by_label("Token").fill("a wrong one")
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("#sign-in-error")).to_contain_text("does not accept")
    page.goto(client.server.login_link)
    expect(page.locator("#welcome")).to_be_visible()
    assert page.url == client.server.url

    drop(page, upload(bursts(0, 20)))
    page.get_by_label("Device name").fill(MARKUP)
    page.locator("#send").click()
    expect(page.locator("#outcome")).to_contain_text("Enrolled 20 bursts")
    drop(page, [("files", ("junk.npz", b"junk"))])
    page.locator("#send").click()
    expect(page.locator("#upload .error")).to_contain_text("junk.npz")
    drop(page, upload(bursts(0, 5, take=1), "<b>today.npz"))
    page.locator("#send").click()
    expect(page.locator("#outcome tbody tr")).to_have_count(5)
    page.get_by_role("button", name="Close").click()

    for panel in ("#devices", "#verdicts", "#timeline", "#outcome"):
        expect(page.locator(f"{panel} .name").get_by_text(MARKUP, exact=True).first).to_be_attached()
    expect(page.locator("#map circle").first).to_be_visible()
    assert page.locator("img[src=x]").count() == 0
    assert all(url.startswith(client.server.url) for url in requested)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#sign-in")).to_be_visible()


def test_strangers_appear_live_and_are_named_merged_and_dismissed(page, client, upload):
    def act(device, verb):
        page.locator("#inbox li", has_text=device).get_by_role("button", name=verb).click()

    def send(remaining):
        page.locator("#answer").click()
        expect(page.locator("#inbox li")).to_have_count(remaining)

    page.goto(client.server.login_link)
    expect(page.locator("#devices tbody tr")).to_have_count(3)
    for count, radio in enumerate((5, 8, 11), 1):
        client.post("/api/identify", files=upload(bursts(radio, 20)))
        page.get_by_role("button", name="Discover now").click()
        expect(page.locator("#inbox li")).to_have_count(count)
    expect(page.locator("#verdicts .badge.unknown").first).to_be_visible()
    expect(page.locator("#alerts")).to_contain_text("unknown transmitter")

    act("new-1", "Name")
    page.locator("#question input").fill("r0")
    page.locator("#answer").click()
    expect(page.locator("#question .error")).to_contain_text("already a device")
    page.locator("#question input").fill(MARKUP)
    send(2)
    act("new-2", "Merge")
    page.locator("#question select").select_option(MARKUP)
    send(1)
    act("new-3", "Dismiss")
    send(0)
    assert client.registry.roster.names == ["r0", "r1", "r2", MARKUP]
    page.locator("#undo").click()
    send(1)


def test_one_rejection_is_not_called_a_spoof_until_more_follow(page, serve, upload):
    client = serve()
    client.registry.enroll(bursts(0, 20).with_columns(claimed="aa"))
    page.goto(client.server.login_link)
    client.post("/api/identify", files=upload(bursts(6, 1).with_columns(claimed="aa")))
    expect(page.locator("#verdicts .badge")).to_have_text(["unknown", "mismatch"])
    client.post("/api/identify", files=upload(bursts(6, 4, take=1).with_columns(claimed="aa")))
    expect(page.locator("#verdicts .badge.spoof")).to_have_count(5)


def test_the_api_page_works_with_no_network(page, client):
    page.goto(client.server.login_link)
    page.get_by_role("link", name="API").click()
    route = page.locator("#operations-Devices-devices")
    route.locator(".opblock-summary").click()
    route.get_by_role("button", name="Try it out").click()
    route.get_by_role("button", name="Execute").click()
    expect(route.locator(".live-responses-table")).to_contain_text('"r2"')


@pytest.mark.parametrize("access", [{}, {"token": None}], ids=["token", "no token"])
def test_another_page_in_the_same_browser_cannot_act(browser, serve, tmp_path, access):
    client = serve(**access)
    client.registry.enroll(many(range(2), 20))
    (folder := tmp_path / "pages").mkdir()
    attempts = """async (url) => {
        const credentials = "include";
        await fetch(url + "api/undo", { method: "POST", mode: "no-cors", credentials }).catch(() => {});
        const read = await fetch(url + "api/devices", { credentials }).then(() => true, () => false);
        return [read, localStorage.length, document.cookie];
    }"""
    with (
        ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
        ) as neighbour,
        browser.new_context() as context,
    ):
        threading.Thread(target=neighbour.serve_forever, args=(0.01,), daemon=True).start()
        page = context.new_page()
        page.goto(client.server.login_link)
        expect(page.locator("#devices tbody tr")).to_have_count(2)
        page.goto(f"http://127.0.0.1:{neighbour.server_port}/")
        neighbour.shutdown()
        assert page.evaluate(attempts, client.server.url) == [False, 0, ""]
        assert page.goto(f"http://rebound.example:{client.base_url.port}/api/devices").status == 421
    assert client.registry.roster.names == ["r0", "r1"]
    assert 'route="other",status="403"' in client.get("/metrics").text
