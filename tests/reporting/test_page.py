"""The report page, in a real Chromium."""

import os
import shutil

import pytest

from captionbench.reporting.page import writing
from reports import write_toy_report

playwright = pytest.importorskip("playwright.sync_api", reason="needs the extra `dev`")
pytestmark = pytest.mark.xdist_group("browser")

BROWSERS = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
FEW = {"big": (25, 50, 50), "untrained": (9, 9, 9), "imported": (None, 20, 100)}
MANY = {f"encoder_of_a_long_name{n}": (1.2**n, 40 + n % 7, 41 + n % 5) for n in range(27)}
HOSTILE = (
    '</script><script>window.hit=1</script> "><img src=x onerror=window.hit=1> '
    "{{7*7}} <!-- &amp; كلب " + "x" * 300
)
# How dark the shade is at the middle of each quarter, and at the left edge.
SHADE = """canvas => [[.3, .25], [.7, .25], [.3, .75], [.7, .75], [.02, .25]].map(([x, y]) =>
    canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data[3])"""


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser):
    """The page may neither ask for anything nor log an error."""
    faults = []

    def opened(metrics, width=1280, scheme="light"):
        page = browser.new_page(
            viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True
        )
        address = (metrics / "report.html").as_uri()
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_toy_report(tmp_path_factory.mktemp("few"), FEW, name="data/demo")


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return write_toy_report(tmp_path_factory.mktemp("many"), MANY, side=7, text="a dog runs " * 4)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_it_opens_with_the_answer_and_its_flags(open_page, few):
    page = open_page(few)
    assert page.inner_text("#answer").startswith("big with attention is best on validation")
    demo, random = page.locator("#flags li").all_inner_texts()
    assert demo.startswith("Demo data")
    assert random.startswith("Random weights")
    assert random.endswith(": untrained.")
    assert page.locator("#flags").bounding_box()["y"] < 300
    assert page.locator(".shelf > summary").all_inner_texts() == [
        "Best",
        "Worst",
        "Most disagreement",
        "At random",
    ]
    assert page.locator(".card").first.locator(".caption").count() == 6
    assert page.locator("#diversity tbody tr").first.locator("td").all_inner_texts() == [
        "attention",
        "0%",
        "100%",
        "3",
        "3.0",
    ]


def test_the_best_photos_score_above_the_worst(open_page, few):
    shelves = open_page(few).locator(".shelf")
    best, worst = (
        [int(text.split()[1]) for text in shelves.nth(n).locator(".model span").all_inner_texts()]
        for n in (0, 1)
    )
    assert sum(best) / len(best) > sum(worst) / len(worst) + 30


def test_tables_sort_by_number_with_the_keyboard(open_page, few):
    page = open_page(few)
    table = page.locator("table").first

    def after_pressing(title):
        table.get_by_role("button", name=title).first.press("Enter")
        return [text.split()[0] for text in table.locator("tr > th[scope=row]").all_inner_texts()]

    assert after_pressing("Params") == ["big", "untrained", "imported", "One"]
    assert after_pressing("Params") == ["untrained", "big", "imported", "One"]
    assert table.locator("[aria-sort=ascending]").inner_text() == "Params (M)"
    assert after_pressing("Encoder") == ["big", "imported", "untrained", "One"]


def test_a_word_shows_where_the_decoder_looked(open_page, few):
    page = open_page(few)
    card = page.locator(".card").first
    canvas, words = card.locator("canvas"), card.locator("[data-map]")

    def lightest():
        shades = canvas.evaluate(SHADE)[:4]
        return shades.index(min(shades))

    assert canvas.is_hidden()
    words.nth(1).hover()
    assert lightest() == 1
    page.mouse.move(0, 0)
    assert canvas.is_hidden()
    page.locator(".shelf > summary").first.press("Tab")
    assert lightest() == 0
    page.keyboard.press("End")
    assert lightest() == 2
    page.keyboard.press("ArrowLeft")
    assert lightest() == 1


def test_what_a_crop_left_out_stays_dark(open_page, tmp_path):
    page = open_page(
        write_toy_report(tmp_path, {"one": (1, 9, 9)}, ["attention"], images=3, resize="crop")
    )
    page.locator("[data-map]").first.hover()
    first_region, *_, edge = page.locator("canvas").first.evaluate(SHADE)
    assert first_region < 20
    assert edge > 200


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_27_encoders_fit_the_window_and_no_name_covers_another(open_page, many, width, scheme):
    page = open_page(many, width, scheme)
    assert (many / "report.html").stat().st_size < 10e6
    assert not overflows(page)
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
    chart = page.locator(".chart").first
    assert chart.locator(".point line").count() == 27
    chart.locator(".named").first.wait_for(state="attached")
    boxes = chart.locator(".named text").evaluate_all(
        "all => all.map(t => t.getBoundingClientRect())"
    )
    assert len(boxes) >= 20
    for place, a in enumerate(boxes):
        for b in boxes[:place]:
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(across, down) <= 3  # the halo around the letters
    assert chart.locator(".point text").nth(6).text_content() == "1"
    assert page.locator("tbody tr").first.inner_text().split()[:2] == [
        "encoder_of_a_long_name6",
        "1",
    ]
    chart.locator(".point").first.press("ArrowRight")
    assert (
        chart.locator(".readout").inner_text().startswith("encoder_of_a_long_name1: CIDEr 47.0 (")
    )
    page.locator(".curves[open] .legend button").first.press("Enter")
    assert page.locator(".dimmed").count() == 3 * 26


def test_hostile_text_stays_text(open_page, tmp_path):
    name = "<b>$\\x$"
    metrics = write_toy_report(
        tmp_path, {name: (1, 9, 9)}, ["attention"], images=4, text=HOSTILE, name="<i>"
    )
    page = open_page(metrics, 360)
    page.locator("[data-map]").first.hover()
    assert page.evaluate("window.hit") is None
    assert page.locator("script").count() == 1
    assert page.locator("img").count() == 4
    for selector in (".caption", ".references li", "q"):
        assert page.locator(selector).first.text_content() == HOSTILE
    assert page.locator(".card figcaption").first.text_content().endswith(f"{HOSTILE}.jpg")
    assert page.inner_text("#answer").startswith(name)
    assert page.title().startswith("<i>")
    assert not overflows(page)


def test_the_gallery_shrinks_to_keep_the_file_small(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MOST_BYTES", 500_000)
    page = (write_toy_report(tmp_path, {"one": (1, 9, 9)}) / "report.html").read_bytes()
    assert len(page) <= 500_000
    assert 4 <= page.count(b"data:image/jpeg") < 24
