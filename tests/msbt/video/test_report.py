"""The report, in headless Chromium, opened as a file after its folder has moved."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from msbt.data import Features, Video
from msbt.prediction.report import write_report
from msbt.prediction.timeline import ExplainedEvent, Timeline
from msbt.scoring import Word

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
MARKUP = '</script><img src=x onerror="document.title=1"> {{ 7 * 7 }} <!--'
FPS = 4

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")


def timeline(name, score, source=None, seconds=12, event=(4, 8), caption="Two men fight."):
    video = Video(name, 1, "test", seconds * FPS, FPS, spans=((20, 30),), source=source)
    curve = np.full(video.rows, 0.01, np.float32)
    row, rows = event[0] // 4, (event[1] - event[0]) // 4
    curve[row] = score
    words = [Word(word, 0, 0.8 if "fight" in word else 0.1) for word in caption.split()]
    found = ExplainedEvent(
        name, *event, event[0] + 2, score, caption, words, {"rgb": 0.25}, row, row + rows, row
    )
    return Timeline(video, curve, curve / 2, curve / 3, 0.5, [found], [(*event, caption)])


@pytest.fixture(scope="module")
def report(tmp_path_factory, write_video):
    folder = tmp_path_factory.mktemp("report")

    def film(name, codec, seconds=12):
        """Its brightness is three times the second."""
        pictures = [np.full((48, 64, 3), 3 * (i // FPS), np.uint8) for i in range(seconds * FPS)]
        return write_video(folder / "in" / name, pictures, fps=FPS, codec=codec)

    timelines = [timeline(f"long {i}", 0.6, seconds=10_000 if i == 0 else 600) for i in range(283)]
    segments, parts = timeline("segments", 0.65), {"rgb": Features((folder,), 3, 1, stride=None)}
    timelines += [
        replace(segments, video=replace(segments.video, features=parts, frames_known=False)),
        replace(timeline("calm", 0.1, film("calm.mp4", "libx264")), events=[]),
        timeline("gone", 0.7, folder / "absent.mp4"),
        timeline(MARKUP, 0.8, caption=MARKUP),
        timeline("hevc", 0.85, film("hevc.mp4", "libx265")),
        timeline("avi", 0.9, film("a #1?.avi", "mpeg4", 80), 80, (40, 48)),
        timeline("h264", 0.95, film("h264.mp4", "libx264")),
    ]
    for name, footage, some in ("out", "events", timelines), ("out/whole", "whole", timelines[-1:]):
        (folder / name).mkdir()
        write_report(some, folder / name, "A threshold.", footage)
    shutil.rmtree(folder / "in")
    return (folder / "out").rename(folder / "moved #2") / "report.html"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def tab(browser):
    """One for all the tests, since opening it takes longer than any of them."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda r: r.url.startswith("file:") or faults.append(r.url))
    return page, faults


@pytest.fixture
def page(tab, report):
    page, faults = tab
    faults.clear()
    page.goto(report.as_uri())
    yield page
    assert not faults


def choose(page, name):
    page.locator("#videos").get_by_title(name, exact=True).click()
    expect(page.locator("#name")).to_have_text(name)


def click_timeline(page, share):
    width = page.locator("#timeline").bounding_box()["width"]
    page.locator("#timeline").click(position={"x": share * width, "y": 40})


def second_on_screen(page):
    page.wait_for_function("() => player.readyState >= 2 && !player.seeking")
    shot = Image.open(io.BytesIO(page.locator("#player").screenshot())).convert("L")
    return shot.getpixel((shot.width // 2, shot.height // 10)) / 3


def test_videos_are_ranked_and_the_first_is_shown_in_full(page):
    names = page.locator("#videos .name").all_text_contents()
    assert (len(names), names[:3]) == (290, ["h264", "avi", "hevc"])
    for part in "polyline.blend", "polyline.fused", "polyline.text", "rect.truth", "rect.event":
        expect(page.locator(f"#plot {part}")).to_have_count(1)
    page.wait_for_function("() => [...document.images].every((i) => i.naturalWidth)")
    assert page.locator("img").count() == 1
    shades = page.locator(".word").evaluate_all(
        "w => w.map(e => e.style.getPropertyValue('--share'))"
    )
    assert shades == ["0.125", "0.125", "1"]


@pytest.mark.parametrize(
    ("name", "seconds", "at"), [("h264", 12, 7), ("hevc", 12, 7), ("avi", 80, 45)]
)
def test_a_click_on_the_timeline_shows_that_moment(page, name, seconds, at):
    choose(page, name)
    click_timeline(page, (at + 0.5) / seconds)
    assert second_on_screen(page) == pytest.approx(at, abs=0.9)
    expect(page.locator("#caption")).to_have_text("Two men fight.")


def test_a_long_avi_plays_its_event_and_says_where_footage_ends(page):
    choose(page, "avi")
    click_timeline(page, 0.1)
    expect(page.locator("#absent")).to_contain_text("only around events")
    page.locator("#events button").click()
    page.wait_for_function("() => !player.paused && now > 40.2 && now < 48")


def test_a_whole_video_has_key_frames_and_plays_anywhere(page, report):
    page.goto((report.parent / "whole/report.html").as_uri())
    page.wait_for_function("() => [...document.images].every((i) => i.naturalWidth)")
    expect(page.locator("#strip img:visible")).to_have_count(8)
    click_timeline(page, 11.5 / 12)
    assert second_on_screen(page) == pytest.approx(11, abs=0.9)


def test_a_video_with_no_event_has_its_captions_and_no_player(page):
    choose(page, "calm")
    click_timeline(page, 0.5)
    expect(page.locator("#player")).to_be_hidden()
    expect(page.get_by_text("Two men fight.")).to_be_visible()


def test_unknown_times_are_shown_as_snippets(page):
    choose(page, "segments")
    expect(page.locator("#events b")).to_have_text("Snippets 1 to 2")
    expect(page.locator("#plot rect.truth")).to_have_count(0)
    assert ":" not in page.locator("main").inner_text()


def test_names_and_captions_stay_text(page):
    choose(page, MARKUP)
    expect(page.locator(".words")).to_have_text(MARKUP)
    assert (page.title(), page.locator("img").count()) == ("Anomaly report", 0)


def test_a_large_report_draws_one_video_at_a_time_and_keeps_its_peaks(page):
    choose(page, "long 0")
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    points = page.evaluate("video.curves.blend")
    assert (len(points) <= 1200, max(points)) == (True, 0.6)
    page.fill("#filter", "HEVC")
    expect(page.locator("#videos li:visible")).to_have_count(1)


def test_an_event_shows_its_kind_sentence_and_box(browser, tmp_path, write_video):
    film = write_video(tmp_path / "a.mp4", np.zeros((12 * FPS, 48, 64, 3), np.uint8), fps=FPS)
    plain = timeline("a", 0.9, film)
    told = {"words": [], "caption": "flames", "kind": MARKUP, "box": (0.25, 0.5, 0.5, 0.25)}
    write_report([replace(plain, events=[replace(plain.events[0], **told)])], tmp_path, "")
    page = browser.new_page(offline=True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".kind")).to_have_text(MARKUP)
    expect(page.locator(".words")).to_have_text("flames")
    page.wait_for_function("() => document.images[0].naturalWidth")
    frame, box = (page.locator(part).bounding_box() for part in (".frame img", ".box"))
    for start, size, shares in ("x", "width", (0.25, 0.5)), ("y", "height", (0.5, 0.25)):
        found = (box[start] - frame[start]) / frame[size], box[size] / frame[size]
        assert found == pytest.approx(shares, abs=0.02)
