"""The console in a real Chromium, judged by the pixels on the screen."""

import itertools
import re
import shutil
import sys
from contextlib import closing, suppress

import numpy as np
import pytest
from playwright.sync_api import Error, expect, sync_playwright

from harness.http_sink import HttpSink
from harness.images import decoded, flat, noise_image
from harness.network import PATIENCE, wait_until
from upsight.demo.network import free_addresses

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
expect.set_options(timeout=1000 * PATIENCE)

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with closing(
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        ) as browser:
            yield browser


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if that raises an error or asks anything of another host."""
    pages, faults = [], []

    def visit(url, **options):
        page = browser.new_page(**({"viewport": {"width": 1000, "height": 640}} | options))
        place = url.split("/")[2].rpartition("@")[2]
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: place in request.url or faults.append(request.url))
        page.goto(url)
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def seen(locator, *places):
    """The colours on the screen at fractions of an element's width, a third of the way down."""
    shot = decoded(locator.screenshot())[..., :3].astype(int)
    return np.array([shot[len(shot) // 3, int(place * shot.shape[1])] for place in places or [0.5]])


def shows(locator, colour):
    def is_shown():
        # The page may replace the element while it is being photographed, as after a sink's restart.
        with suppress(Error):
            return np.abs(seen(locator) - colour).max() <= 4
        return False

    wait_until(is_shown, f"the colour {colour}")


def test_a_dozen_cameras_are_all_live_and_unseen_ones_cost_nothing(network, visit):
    site = HttpSink(network)
    page = visit(site.url, viewport={"width": 1000, "height": 800})
    expect(page.get_by_text("Waiting for the first camera")).to_be_visible()
    levels, publishers = [0], [network.publisher(f"cam{number}") for number in range(12)]
    network.pump(lambda: [each.send(flat(levels[0] + 10 * n)) for n, each in enumerate(publishers)], rate=5)
    expect(page.locator(".tile h2")).to_have_text([each.name for each in publishers])
    for levels[0] in 20, 130:

        def shown():
            shot = decoded(page.screenshot())
            boxes = (screen.bounding_box() for screen in page.locator(".tile .screen").all())
            return np.array([shot[int(box["y"]) + 20, int(box["x"]) + 20, 0] for box in boxes], int)

        wait_until(lambda: np.abs(shown() - levels[0] - 10 * np.arange(12)).max() <= 2, "all twelve")
    page.set_viewport_size({"width": 400, "height": 300})
    for _ in range(100):
        with page.expect_request("**/api/frames") as request:
            pass
        if len(wishes := request.value.post_data_json["wishes"]) < 12:
            break
    assert [wish["stream"] for wish in wishes] == ["cam0", "cam1", "cam2", "cam3"]


def test_the_slider_shows_one_frame_on_both_sides_and_zooms_them_together(site, cameras, visit):
    camera, levels = cameras.publisher("striped"), itertools.cycle(range(100, 250, 10))

    def send():
        image = flat(next(levels), (48, 64, 3))
        image[:, :8] = image[:, -8:] = 0
        camera.send(image)

    cameras.pump(send, rate=15)
    page = visit(site.url)
    page.get_by_role("link", name="striped").click()
    stage, divider = page.locator("#stage"), page.get_by_role("slider")
    expect(page.locator("#before")).to_have_text("Camera · 64 \u00d7 48")
    expect(page.locator("#after")).to_have_text("Enhanced · 128 \u00d7 96")
    samples = [seen(stage, 0.3, 0.7, 0.05, 0.95)[:, 0] for _ in range(4)]
    assert all(abs(left - right) <= 2 and max(edges) < 9 for left, right, *edges in samples)
    wait_until(lambda: seen(stage, 0.3)[0, 0] != samples[0][0], "another frame")

    box = stage.bounding_box()
    divider.hover()
    page.mouse.down()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 99)
    page.mouse.up()
    divider.press("ArrowRight")
    expect(divider).to_have_attribute("aria-valuenow", "25")
    page.get_by_role("button", name="Zoom in").click()
    assert seen(stage, 0.05, 0.95).min() > 90
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 99)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.99 * box["width"], box["y"] + 99)
    page.mouse.up()
    assert (seen(stage, 0.05, 0.95)[:, 0] > 90).tolist() == [False, True]

    page.get_by_role("button", name="Hold this frame").click()
    held, published = seen(stage, 0.7), site.streams()["striped"]["published"]
    wait_until(lambda: site.streams()["striped"]["published"] > published + 3)
    assert (seen(stage, 0.7) == held).all()
    for card in page.locator("#plots .card").all():
        expect(card.locator("b")).to_contain_text(re.compile(r"\d"))
        assert card.locator(".line").get_attribute("d")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="striped")).to_be_visible()


def test_each_view_on_a_phone(site, cameras, visit):
    name = "a" * 59 + "-tür"
    camera, depth = cameras.publisher(name), np.tile(np.linspace(1, 5, 32, dtype=np.float32), (24, 1))
    cameras.pump(lambda: camera.send(flat((0, 0, 200)), flat((200, 0, 0), (48, 64, 3)), depth), rate=10)
    page = visit(site.url, **PHONE)
    tile = page.get_by_role("link", name=name)
    expect(tile).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    tile.tap()
    stage = page.locator("#stage")
    page.get_by_role("button", name="Reference", exact=True).tap()
    shows(stage, (200, 0, 0))
    page.get_by_role("button", name="Depth").tap()
    expect(page.locator("#legend")).to_be_visible()
    near, far = seen(stage, 0.03, 0.97).sum(axis=1)
    assert near > 2 * far
    page.get_by_role("button", name="Reference use").tap()
    expect(stage).to_contain_text("its method cannot tell")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_offline_looks_offline_and_all_recovers_behind_a_password(network, visit, tmp_path):
    (tmp_path / "password").write_text("open-sesame")
    site, camera = HttpSink(network, "--password-file", tmp_path / "password"), network.publisher()
    stop = network.pump(lambda: camera.send(flat(220)), rate=10)
    page = visit(site.url.replace("//", "//me:open-sesame@"))
    screen = page.locator(".tile .screen")
    shows(screen, 220)
    stop()
    expect(screen).to_contain_text("Offline")
    assert seen(screen).max() < 40
    network.pump(lambda: camera.send(flat(120)), rate=10)
    shows(screen, 120)
    site.sink.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    assert seen(screen).max() < 40
    site.start()
    shows(screen, 120)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_name_in_the_address_stays_text(site, visit):
    page = visit(f"{site.url}/#<img src=x>%")
    expect(page.locator("#name")).to_have_text("<img src=x>%")
    expect(page.locator("#stage")).to_contain_text("Offline")


def test_a_page_of_another_origin_gets_no_picture(site, cameras, browser, tmp_path):
    cameras.camera("private", noise_image())
    site.await_frames("private")
    port = free_addresses(1)[0].rpartition(":")[2]
    serve = "-u", "-m", "http.server", port, "--bind", "127.0.0.1"
    cameras.start(sys.executable, *serve, cwd=tmp_path).wait_for("Serving")
    loads = """url => new Promise(done => Object.assign(new Image(), {
        onload: () => done(true), onerror: () => done(false), src: url}))"""
    with closing(browser.new_page()) as page:
        for origin, allowed in (site.url, True), (f"http://127.0.0.1:{port}", False):
            page.goto(origin)
            assert page.evaluate(loads, f"{site.url}/streams/private.jpg") is allowed
