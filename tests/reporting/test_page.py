"""The report page, in a real Chromium."""

import io
import os
import shutil

import pytest
from PIL import Image

from captionbench.reporting.page import writing
from reports import write_toy_report

playwright = pytest.importorskip("playwright.sync_api", reason="needs the extra `dev`")
pytestmark = pytest.mark.xdist_group("browser")

BROWSERS = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
FEW = {"big": (25, 50, 50), "untrained": (9, 9, 9), "imported": (None, 20, 100)}
MANY = {f"encoder_of_a_long_name{n}": (1.2**n, 40 + n % 7, 41 + n % 5) for n in range(30)}
ARABIC = "كلب يجري على العشب"
HOSTILE = (
    '</script><script>window.hit=1</script> "><img src=x onerror=window.hit=1> '
    "{{7*7}} <!-- &amp; كلب " + "x" * 300
)
A4_WIDTH = 718  # in pixels, within margins of a centimetre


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

    def opened(metrics, width=1280, scheme="light", **options):
        page = browser.new_page(
            viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True, **options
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
    return write_toy_report(tmp_path_factory.mktemp("few"), FEW, name="data/demo", shades=(0, 9))


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    options = {"outside": {"theirs": 30}, "ensemble": True, "slices": lambda n: "abc"[n % 3]}
    folder = tmp_path_factory.mktemp("many")
    return write_toy_report(folder, MANY, seeds=(0, 1), images=100, side=7, text=ARABIC, **options)


def glow(card):
    """How red the photo looks at the middle of each quarter, and at the left edge."""
    shown = Image.open(io.BytesIO(card.locator(".photo").screenshot()))
    places = [(0.3, 0.25), (0.7, 0.25), (0.3, 0.75), (0.7, 0.75), (0.02, 0.25)]
    return [shown.getpixel((int(x * shown.width), int(y * shown.height)))[0] for x, y in places]


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_it_opens_with_the_answer_and_its_flags(open_page, few):
    page = open_page(few)
    assert page.inner_text("#answer").startswith("The model to use is big with attention")
    assert "on 200 validation photos" in page.inner_text("#finding")
    assert "these trained models" in page.inner_text("#limits")
    assert page.inner_text("#next pre") == "dvc exp run -S seeds=[0, 1, 2, 3]"
    demo, random = page.locator("#flags li").all_inner_texts()
    assert demo.startswith("Demo data")
    assert random.startswith("Random weights")
    assert random.endswith(": untrained.")
    assert page.locator("nav").bounding_box()["y"] < 500
    assert page.locator(".shelf > summary").all_inner_texts() == [
        "Best",
        "Worst",
        "Most disagreement",
        "At random",
    ]
    assert page.locator(".card").first.locator(".caption").count() == 6
    ours, human = (
        page.locator(f"#diversity {part} tr").first.locator("td").all_text_contents()
        for part in ("tbody", "tfoot")
    )
    assert ours == ["0%", "100%", "3", "3.0"]
    # Every second one is "photo number N".
    assert human == ["50%", "50%", "105", "3.0"]


def test_the_best_and_worst_photos_are_those_of_the_recommended_model(open_page, few):
    shelves = open_page(few).locator(".shelf")

    def scores(card):
        assert card.locator(".model").first.inner_text().startswith("big with attention")
        return [int(text.split()[1]) for text in card.locator(".model span").all_inner_texts()]

    best, worst = (list(map(scores, shelves.nth(n).locator(".card").all())) for n in (0, 1))
    assert min(card[0] for card in best) > max(card[0] for card in worst) + 30
    assert [card[0] for card in worst] == sorted(card[0] for card in worst)
    assert all(card[1:] == sorted(card[1:], reverse=True) for card in best + worst)


def test_a_phones_first_screen_has_the_whole_answer(open_page, few):
    page = open_page(few, 360)
    assert page.locator("#typical img").count() == 3
    command = page.locator("#next pre").bounding_box()
    assert command["y"] + command["height"] < 640
    for heading in page.locator("th button:visible").all():
        assert min(heading.bounding_box()["width"], heading.bounding_box()["height"]) >= 44
        assert "↕" in heading.evaluate("button => getComputedStyle(button, '::after').content")


def test_tables_sort_by_number_with_the_keyboard(open_page, few):
    page = open_page(few)
    table = page.locator(".decoder table").first

    def after_pressing(title):
        table.get_by_role("button", name=title).first.press("Enter")
        return [text.split()[0] for text in table.locator("tr > th[scope=row]").all_inner_texts()]

    assert after_pressing("Params") == ["big", "untrained", "imported", "One"]
    assert after_pressing("Params") == ["untrained", "big", "imported", "One"]
    assert table.locator("[aria-sort=ascending]").inner_text() == "Params (M)"
    assert after_pressing("Encoder") == ["big", "imported", "untrained", "One"]


def test_a_word_shows_where_the_decoder_looked_on_a_dark_photo_too(open_page, few):
    page = open_page(few)
    card = page.locator(".card").first
    canvas, words = card.locator("canvas"), card.locator("[data-map]")

    def lightest():
        *others, top = sorted(quarters := glow(card)[:4])
        assert top > 90 > 3 * max(others)
        return quarters.index(top)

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
    first_region, *_, edge = glow(page.locator(".card").first)
    assert first_region > 170
    assert edge < 100


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_30_encoders_fit_the_window_and_no_name_covers_another(open_page, many, width, scheme):
    page = open_page(many, width, scheme)
    assert (many / "report.html").stat().st_size < 10e6
    assert not overflows(page)
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert not overflows(page)
    chart = page.locator(".chart").first
    assert chart.locator(".point line").count() == 30
    assert chart.locator(".reach").first.bounding_box()["width"] >= 24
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
    assert page.locator(".decoder tbody tr").first.inner_text().split()[:2] == [
        "encoder_of_a_long_name6",
        "1",
    ]
    chart.locator(".point").first.press("ArrowRight")
    assert (
        chart.locator(".readout")
        .inner_text()
        .startswith("encoder_of_a_long_name1: validation CIDEr 46.5 (95% interval")
    )
    assert chart.locator(".readout").inner_text().endswith("1.2 million parameters")
    page.locator(".curves .legend button").first.press("Enter")
    assert page.locator(".dimmed:not(.kept)").count() == 3 * 2 * 29


@pytest.mark.parametrize("scripts", [True, False])
def test_on_a_phone_it_is_short_and_the_worst_photos_are_a_tap_away(open_page, many, scripts):
    page = open_page(many, 360, java_script_enabled=scripts)
    assert page.locator("body").bounding_box()["height"] < 3500
    page.get_by_role("link", name="Worst photos").click()
    assert 0 <= page.locator("#worst img").first.bounding_box()["y"] < 400
    assert page.locator(".scripted:visible").count() == scripts
    first, second = (page.locator("#worst [data-map]").nth(n).bounding_box()["x"] for n in (0, 1))
    assert first > second  # from right to left
    page.locator(".decoder > summary").first.click()
    assert page.locator(".chart .point text:visible").count() > 20


def test_focus_never_hides_under_the_fixed_column(open_page, many):
    page = open_page(many, 360)
    page.locator(".decoder > summary").first.click()
    headings = page.locator(".decoder").first.locator("th button")
    headings.last.focus()
    for _ in range(headings.count() - 2):
        page.keyboard.press("Shift+Tab")
        fixed = headings.first.locator("..").bounding_box()
        assert page.locator(":focus").bounding_box()["x"] >= fixed["x"] + fixed["width"] - 1


def test_on_paper_every_table_is_unfolded_and_whole(open_page, many):
    page = open_page(many, A4_WIDTH)
    page.emulate_media(media="print")
    tables = page.locator("table").all()
    assert len(tables) > 10
    for table in tables:
        assert table.is_visible()
        assert table.bounding_box()["width"] <= A4_WIDTH


def test_on_paper_a_chart_that_was_never_unfolded_names_its_points(open_page, few):
    page = open_page(few)
    folded = page.locator("details:not([open]) .plot:has(.point)").first
    page.pdf()
    assert folded.locator(".named").count() > 0


def test_it_tells_how_training_went_and_how_to_repeat_it(open_page, few, many):
    page = open_page(few)
    assert page.inner_text("#convergence").startswith("In 2 of 6 runs, validation loss was still")
    assert page.inner_text("#convergence").endswith("raise train.epochs from 4.")
    run = page.locator(".curves[open] tbody tr").first.locator("td").all_inner_texts()
    assert run[:7] == ["0", "4", "2", "20.0", "1.500", "2.000", "yes"]
    assert page.locator(".curves[open] .chart").first.locator(".kept").count() == 3
    assert "within a standard error" in page.text_content("#kept")
    assert "train.optimiserscaled_adam" in page.text_content("#recipes")
    for fact in ("abc123", "today", "captionbench run x", "text: a dog runs"):
        assert fact in page.text_content("#repeat")
    assert page.text_content("#warnings") == "A warning about a dog runs."
    for lacked in ("correlation", "self-critical", "fold", "ensemble"):
        assert lacked not in page.text_content("main").lower()
    page = open_page(many)
    assert "Rank correlation" in page.text_content("#terms")
    assert page.locator(".slice tbody th").all_inner_texts() == ["a", "b", "c"]


def test_hostile_text_stays_text(open_page, tmp_path):
    name = "<b>$\\x$"
    metrics = write_toy_report(
        tmp_path,
        {name: (1, 9, 9)},
        ["attention"],
        images=6,
        text=HOSTILE,
        name="<i>",
        slices=lambda n: HOSTILE + "ab"[n % 2],
    )
    page = open_page(metrics, 360)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    page.locator("[data-map]").first.hover()
    assert page.evaluate("window.hit") is None
    assert page.locator("script").count() == 1
    assert page.locator("img").count() == 3 + 6
    for selector in (".caption", ".references li", "q"):
        assert page.locator(selector).first.text_content() == HOSTILE
    assert page.locator(".card figcaption").first.text_content().endswith(f"{HOSTILE}.jpg")
    assert name in page.inner_text("#answer")
    assert page.locator("#typical p").first.text_content()[:99] == HOSTILE[:99]
    assert page.title().startswith("<i>")
    assert not overflows(page)


def test_the_gallery_shrinks_to_keep_the_file_small(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MOST_BYTES", 500_000)
    page = (write_toy_report(tmp_path, {"one": (1, 9, 9)}) / "report.html").read_bytes()
    assert len(page) <= 500_000
    assert 4 <= page.count(b"data:image/jpeg") < 24
