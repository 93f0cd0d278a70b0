"""The console in a real Chromium and a real Firefox, judged by what is on the screen."""

import itertools
import json
import re
import signal
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from selenium.webdriver import Keys

from harness.browser import LAN_HOST, PROGRAMS, Browser, is_installed
from harness.http_sink import HttpSink
from harness.images import decoded, flat, noise_image
from harness.network import wait_until
from upsight.demo.network import free_addresses

PORTRAIT, LANDSCAPE = (320, 568), (568, 320)
HANGS_ON_SIGUSR1 = """
import signal, time, upsight.__main__
signal.signal(signal.SIGUSR1, lambda *_: time.sleep(600))
upsight.__main__.main()
"""


@pytest.fixture(scope="module", params=PROGRAMS)
def launched(request, tmp_path_factory):
    if not is_installed(request.param):
        pytest.skip(f"needs {' and '.join(PROGRAMS[request.param])}")
    with closing(Browser(request.param, tmp_path_factory.mktemp("downloads"))) as browser:
        browser.errors = []
        browser.driver.script.add_javascript_error_handler(lambda error: browser.errors.append(error.text))
        yield browser


@pytest.fixture
def browser(launched):
    """Fails the test if its page raises an error or asks anything of another host."""
    launched.errors.clear()
    yield launched
    asked = launched.evaluate(
        "performance.getEntriesByType('resource').map((each) => new URL(each.name).host)"
    )
    host = launched.evaluate("location.host")
    launched.driver.get("about:blank")
    assert set(asked) <= {host}
    assert not launched.errors


def seen(browser, selector, *across):
    """The colours on the screen at fractions of an element's width, a third of the way down."""
    places = browser.place(selector, *((x, 0.35) for x in across or [0.4]))
    shot = browser.screenshot().astype(int)
    return np.array([shot[y, x] for x, y in places])


def shows(browser, selector, colour):
    wait_until(lambda: np.abs(seen(browser, selector) - colour).max() <= 4, f"the colour {colour}")


def tile(name):
    return f".tile[href='#{name}']"


def zoom_becomes(browser, condition):
    wait_until(lambda: condition(float(browser.texts("#zoom")[0].replace("Fit", "1").strip("\u00d7"))))


def send_stripes(cameras):
    """Frames that differ in brightness, between a black left edge and a black right edge."""
    camera, levels = cameras.publisher("striped", codec="png"), itertools.cycle(range(100, 250, 10))

    def send():
        image = flat(next(levels), (48, 64, 3))
        image[:, :8] = image[:, -8:] = 0
        camera.send(image)

    cameras.pump(send, rate=8)


def edges_are_bright(browser):
    return (seen(browser, "#stage", 0.05, 0.95)[:, 0] > 90).tolist()


def test_a_dozen_cameras_are_all_live_and_unseen_ones_cost_nothing(site, cameras, browser):
    levels, publishers = [0], [cameras.publisher(f"cam{number}", codec="png") for number in range(12)]
    cameras.pump(lambda: [each.send(flat(levels[0] + 10 * n)) for n, each in enumerate(publishers)], rate=3)
    browser.open(site.url, (1000, 900))
    wait_until(lambda: browser.texts(".tile h2")[:12] == [each.name for each in publishers])
    for levels[0] in 20, 130:

        def shown():
            places = browser.evaluate(
                "[...document.querySelectorAll('.tile')].map((a) => a.getBoundingClientRect())"
            )
            shot = browser.screenshot()
            return np.array([shot[int(box["y"]) + 20, int(box["x"]) + 40, 0] for box in places[:12]], int)

        wait_until(lambda: np.abs(shown() - levels[0] - 10 * np.arange(12)).max() <= 2, "all twelve")
    browser.resize(440, 250)
    next_batch = """new Promise((done) => {
        const ask = window.fetch.bind(window);
        window.fetch = (url, options) => (options.body && done(options.body), ask(url, options));
    })"""

    def asked():
        return [query["stream"] for query in json.loads(browser.evaluate(next_batch))["queries"]]

    wait_until(lambda: sorted(asked()) == ["cam0", "cam1"], "only the first row to be asked for")


def test_each_camera_is_healthy_degraded_or_offline_with_the_cause(site, cameras, browser):
    fine, widow = cameras.publisher("fine"), cameras.publisher("widow")
    cameras.pump(lambda: fine.send(flat(90)), rate=5)
    stop = cameras.pump(lambda: widow.send(flat(90)), rate=5)
    browser.open(site.url)
    browser.wait_for(tile("fine"), "Healthy")
    assert re.search(r"H\.264 32 \u00d7 24\s+[\d.]+ kbit/s", browser.wait_for(tile("fine"), "kbit/s").text)
    assert "Offline" in browser.wait_for(tile("never"), "No node has connected yet").text
    assert "Degraded" in browser.wait_for(tile("widow"), "its reference never is offline").text
    browser.wait_for("#totals", "1 degraded")
    browser.wait_for(tile("widow")).click()
    browser.wait_for("[value=reference]").click()
    browser.wait_for("#stage", "Its reference never is offline")
    stop()
    browser.wait_for(".heading", "Its node is connected, but sends no frames")
    browser.wait_for("#stage", "Last frame")


def test_the_divider_shows_one_frame_on_both_sides_and_leaves_the_mouse_its_zoom(site, cameras, browser):
    send_stripes(cameras)
    browser.open(f"{site.url}/#striped")
    browser.wait_for("#before", "Camera · 64 \u00d7 48")
    browser.wait_for("#after", "Enhanced · 128 \u00d7 96")
    samples = [seen(browser, "#stage", 0.3, 0.7, 0.05, 0.95)[:, 0] for _ in range(3)]
    assert all(abs(left - right) <= 2 and max(edges) < 9 for left, right, *edges in samples)
    wait_until(lambda: seen(browser, "#stage", 0.3)[0, 0] != samples[0][0], "another frame")

    browser.drag("mouse", "#divider", [(0.5, 0.2)], times=2)
    zoom_becomes(browser, lambda zoom: zoom == 4)
    browser.turn_wheel("#divider", (0.5, 0.2), 200)
    zoom_becomes(browser, lambda zoom: 1 < zoom < 4)
    assert edges_are_bright(browser) == [True, True]
    browser.drag("mouse", "#stage", [(0.1, 0.2), (0.99, 0.2)])
    assert edges_are_bright(browser) == [False, True]
    browser.drag("mouse", "#stage", [(0.5, 0.2), (0.2, 0.2)])
    assert browser.wait_for("#divider").get_attribute("aria-valuenow") == "20"
    wait_until(lambda: all(re.search(r"\d", each) for each in browser.texts("#plots b")), "every figure")
    wait_until(
        lambda: browser.evaluate("[...plots.querySelectorAll('.line')].every((a) => a.getAttribute('d'))")
    )


def test_the_keyboard_does_everything(site, cameras, browser):
    def tab_to(selector):
        for _ in range(40):
            if browser.evaluate("document.activeElement.matches(arguments[0])", selector):
                return
            browser.press(Keys.TAB)
        raise AssertionError(f"Tab does not reach {selector}")

    send_stripes(cameras)
    browser.open(site.url)
    browser.wait_for(tile("striped"), "Healthy")
    tab_to(tile("striped"))
    # A camera that comes takes the focus from no other.
    cameras.camera(newcomer := f"newcomer-{browser.driver.name}")
    browser.wait_for(tile(newcomer))
    browser.press(Keys.ENTER)
    browser.wait_for("#after", "Enhanced")
    browser.press("+")
    assert edges_are_bright(browser) == [True, True]
    browser.press(*6 * [Keys.LEFT])
    assert edges_are_bright(browser) == [False, True]
    browser.press("0", " ", Keys.TAB, Keys.RIGHT)
    assert edges_are_bright(browser) == [False, False]
    browser.wait_for("#paused", "Paused at")
    assert browser.wait_for("#divider").get_attribute("aria-valuenow") == "55"
    tab_to("#plots summary")
    browser.press(Keys.ENTER)
    browser.wait_for("#plots", "Frames that leave the sink")
    tab_to("#addresses button")
    browser.press(Keys.ESCAPE)
    browser.wait_for(f"{tile('striped')}:focus")


def test_a_pause_holds_one_frame_in_all_views_and_in_the_snapshot(site, cameras, browser):
    camera, levels = cameras.publisher("guided", codec="png"), itertools.cycle(range(60, 250, 10))

    def send():
        level = next(levels)
        camera.send(flat(level), flat((level, 0, 255 - level), (48, 64, 3)))

    stop = cameras.pump(send, rate=10)
    browser.open(f"{site.url}/#guided")
    browser.wait_for("#after", "Enhanced")
    wait_until(lambda: "reference_use" in site.streams()["guided"]["views"])
    published = site.streams()["guided"]["published"]
    wait_until(lambda: site.streams()["guided"]["published"] > published + 5)
    browser.wait_for("#pause").click()
    browser.wait_for("[value=reference]").click()
    browser.wait_for("#before", "Reference")
    level, _, rest = seen(browser, "#stage")[0]
    assert abs(level + rest - 255) <= 4
    published = site.streams()["guided"]["published"]
    wait_until(lambda: site.streams()["guided"]["published"] > published + 3)
    stop()
    camera.close()
    browser.wait_for(".heading", "Its node has disconnected")
    browser.wait_for("[value=reference_use]").click()
    used, unused = seen(browser, "#stage", 0.2, 0.8)
    assert used[1] > used[2] + 40
    assert np.abs(unused - level // 2).max() <= 3
    browser.wait_for("[value=enhanced]").click()
    assert np.abs(seen(browser, "#stage", 0.3, 0.7) - level).max() <= 3

    browser.wait_for("#snapshot").click()
    (file,) = wait_until(lambda: [each for each in browser.downloads.glob("*.jpg") if each.stat().st_size])
    assert re.fullmatch(r"guided-\d{4}-\d\d-\d\dT[\d.]+Z-enhanced\.jpg", file.name)
    image = decoded(file.read_bytes())
    assert image.shape == (48, 64, 3)
    assert np.abs(image - level).max() <= 3
    browser.wait_for("#pause").click()
    browser.wait_for("#stage", "Offline")


def test_a_phone_has_every_control_on_its_screen_and_by_touch(site, cameras, browser):
    def fits(width, height):
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        boxes = map(browser.box, (".back", ".heading .status", "#stage", "#views", ".tools"))
        return all(box["top"] >= 0 and box["bottom"] <= height and box["right"] <= width for box in boxes)

    name = "z" * 60 + "-tor"
    camera, depth = cameras.publisher(name), np.tile(np.linspace(1, 5, 32, dtype=np.float32), (24, 1))
    cameras.pump(lambda: camera.send(flat((0, 0, 200)), flat((200, 0, 0), (48, 64, 3)), depth), rate=5)
    browser.open(site.url, PORTRAIT)
    browser.wait_for(tile(name), "Healthy")
    assert browser.evaluate("document.documentElement.scrollWidth") <= PORTRAIT[0]
    browser.tap(tile(name))
    browser.wait_for("#after", "Enhanced")
    assert fits(*PORTRAIT)
    browser.drag("touch", "#stage", [(0.5, 0.3), (0.6, 0.3), (0.75, 0.3)])
    browser.wait_for("#divider[aria-valuenow='75']")
    browser.drag(
        "touch", "#stage", [(0.75, 0.3), (0.8, 0.3), (0.9, 0.3)], [(0.6, 0.3), (0.5, 0.3), (0.3, 0.3)]
    )
    zoom_becomes(browser, lambda zoom: 3.5 < zoom < 4.5)
    # A tap that comes hard on a quick gesture may only stop its fling.
    wait_until(lambda: browser.tap("#zoom") or browser.texts("#zoom") == ["Fit"], "the image to fit")
    browser.tap("[value=reference]")
    shows(browser, "#stage", (200, 0, 0))
    browser.tap("[value=depth]")
    browser.wait_for("#legend", "near")
    wait_until(lambda: np.divide(*seen(browser, "#stage", 0.1, 0.9).sum(axis=1)) > 2, "near to be bright")
    browser.resize(*LANDSCAPE)
    wait_until(lambda: fits(*LANDSCAPE), "the controls to fit")
    browser.tap("[value=reference_use]")
    browser.wait_for("#stage", "Its method did not tell")
    browser.tap(".back")
    browser.wait_for(tile(name))


def test_a_sink_on_a_lan_from_empty_through_hanging_to_a_restart(network, browser, tmp_path):
    def copied(row):
        browser.wait_for(f"{row} button").click()
        browser.wait_for(f"{row} button", "Copied")
        browser.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
        browser.press(Keys.CONTROL + "v")
        return browser.evaluate("document.body.removeChild(document.activeElement).value")

    (tmp_path / "password").write_text("open-sesame")
    site = HttpSink(network, "--password-file", tmp_path / "password", program=("-c", HANGS_ON_SIGUSR1))
    place = site.place.replace("127.0.0.1", LAN_HOST)
    browser.open(f"http://me:open-sesame@{place}")
    browser.wait_for("#empty", "The sink is running")
    assert not browser.evaluate("navigator.clipboard")
    assert copied("#first-node li") == f"upsight node --name door --source 0 --sink {network.listen}"
    site.sink.popen.send_signal(signal.SIGSTOP)
    stopped = time.monotonic()
    browser.wait_for("#trouble", "does not answer")
    assert time.monotonic() - stopped < 9  # Before its request times out.
    assert not browser.texts("#empty")
    site.sink.popen.send_signal(signal.SIGCONT)

    camera = network.publisher()
    network.pump(lambda: camera.send(flat(220)), rate=5)
    shows(browser, ".tile .screen", 220)
    site.sink.popen.send_signal(signal.SIGUSR1)  # Only its loop hangs: HTTP still answers.
    browser.wait_for(".tile", "No signal")
    assert seen(browser, ".tile .screen", 0.1).max() < 40
    site.sink.stop()
    site.start()
    shows(browser, ".tile .screen", 220)
    assert browser.texts("#trouble") == [""]
    browser.wait_for(".tile").click()
    for extension in "ts", "mjpg", "jpg":
        browser.wait_for("#addresses", f"http://{place}/streams/door.{extension}")
    assert copied("#addresses li:last-child") == network.publish


def test_a_mistyped_name_is_no_camera_and_stays_text(site, browser):
    browser.open(f"{site.url}/#<img src=x>%")
    browser.wait_for("#unknown", "No camera is named “<img src=x>%”")
    assert not browser.texts("#detail")


def test_drops_that_have_left_the_history_are_not_shown(site, browser):
    browser.open(f"{site.url}/#nobody")
    rows_after_each = """(async () => {
        const panel = new (await import(location.origin + "/static/panel.js")).Panel();
        return [{node_offline: 53}, {}].map((recent) => {
            panel.update({dropped: {node_offline: 53}, history: [{drops: recent}, {drops: {}}]});
            return drops.textContent;
        });
    })()"""
    assert browser.evaluate(rows_after_each) == ["Captured while the node had no link53", ""]


def test_a_page_of_another_origin_gets_no_image(site, cameras, launched, tmp_path):
    cameras.camera("private", noise_image())
    wait_until(lambda: site.get("/streams/private.jpg").status == 200)
    port = free_addresses(1)[0].rpartition(":")[2]
    serve = "-u", "-m", "http.server", port, "--bind", "127.0.0.1"
    cameras.start(sys.executable, *serve, cwd=tmp_path).wait_for("Serving")
    loads = """new Promise((done) => Object.assign(new Image(), {
        onload: () => done(true), onerror: () => done(false), src: arguments[0]}))"""
    for origin, allowed in (site.url, True), (f"http://127.0.0.1:{port}", False):
        launched.open(origin)
        assert launched.evaluate(loads, f"{site.url}/streams/private.jpg") is allowed
