"""The page in headless Chromium, against the library's own predictions."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from chromium import PROGRAM, chromium
from matplotlib.colors import to_rgb
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin.explorer import explore
from nearkin.plot import style

PENGUINS = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")
BILL = ["bill_length_mm", "bill_depth_mm"]
FIXED = {"weights": "uniform", "learn_weights": False}
MARKUP = "</script><b>$1 & \"'<!--<img src=x onerror=alert(1)>"
pytestmark = pytest.mark.filterwarnings("ignore:.*gives the target away", "ignore:Held-out rows")
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def page_of(frame, target, kind=nearkin.AutoKNNClassifier, k=15, metric="euclidean", **options):
    X, y = frame.drop(columns=target), frame[target]
    return explore(kind(k, metric=metric, **FIXED).fit(X, y), X, y, **options)


@pytest.fixture(scope="module")
def browser():
    if PROGRAM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no chromium on PATH.")
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def penguins():
    return page_of(PENGUINS, "species", columns=[*BILL, "body_mass_g", "year"]).html


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from a file. Any error, or a request for anything else, fails the test."""
    faults, contexts, path = [], [], tmp_path / "page.html"

    def show(html, width=1000, **options):
        path.write_text(html, "utf-8")
        contexts.append(browser.new_context(viewport={"width": width, "height": 700}, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        allowed = (path.as_uri(), "data:")
        page.on("request", lambda sent: sent.url.startswith(allowed) or faults.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield show
    for context in contexts:
        context.close()
    assert not faults


def settle(page):
    page.evaluate(TWO_FRAMES)
    page.wait_for_selector("#plot[aria-busy=false]")


def query(page):
    page.evaluate(TWO_FRAMES)
    return [float(page.input_value(side)) for side in ("#x", "#y")]


def answers(page, points):
    """Type each point, and read the prediction."""
    script = """async (points) => {
        const said = [];
        for (const point of points) {
            const [x, y] = ["x", "y"].map((id) => document.getElementById(id));
            [x.value, y.value] = point;
            y.dispatchEvent(new Event("input", { bubbles: true }));
            await new Promise(requestAnimationFrame);
            said.push(document.getElementById("prediction").textContent);
        }
        return said;
    }"""
    return page.evaluate(script, points.tolist())


def library(frame, columns, target, k, metric="euclidean", standardise=True):
    scaler = StandardScaler(with_mean=standardise, with_std=standardise).fit(frame[columns].values)
    if frame[target].dtype == float:
        knn = nearkin.KNeighborsRegressor(k, metric=metric)
    else:
        knn = nearkin.KNeighborsClassifier(k, metric=metric, ties="nearest")
    whole = frame.dropna(subset=columns)
    return make_pipeline(scaler, knn.fit(scaler.transform(whole[columns].values), whole[target]))


def axis(page, side):
    """From a share of an axis to a value, as read off its first and last tick."""
    script = "(all) => all.map((e) => [e.style.getPropertyValue('--at'), e.textContent])"
    ticks = page.eval_on_selector_all(f"#{side}-ticks span", script)
    shares = [float(share[:-1]) / 100 for share, _ in ticks]
    return np.poly1d(np.polyfit(shares, [float(text.replace(",", "")) for _, text in ticks], 1))


def assert_map_equals(page, model):
    settle(page)
    width, height = page.eval_on_selector("#map", "(map) => [map.width, map.height]")
    pixels = np.random.default_rng(0).integers((width, height), size=(1200, 2))
    script = """(map, pixels) => {
        const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
        return pixels.map(([x, y]) => [0, 1, 2].map((c) => data[4 * (y * map.width + x) + c]));
    }"""
    found = np.array(page.eval_on_selector("#map", script, pixels.tolist()))
    xs, ys = ((pixels + 0.5) / (width, height)).T
    points = np.column_stack([axis(page, "x")(xs), axis(page, "y")(1 - ys)])
    labels, nudge = model.predict(points), np.array([1e-9, 3e-9])
    # A pixel's centre can lie right on a border, where rounding decides.
    is_clear = model.predict(points + nudge) == model.predict(points - nudge)
    tints = np.array([to_rgb(style.tint(code)) for code in np.searchsorted(model.classes_, labels)])
    is_plain, is_border = (abs(found - 255 * tints * dim).max(axis=1) < 1 for dim in (1, 0.62))
    assert (is_plain | is_border)[is_clear].all()
    assert (is_plain & is_clear).mean() > 0.7


@pytest.mark.parametrize(
    ("columns", "k", "metric", "standardise"),
    [
        (BILL, 1, "euclidean", True),
        (BILL, 4, "manhattan", False),
        (["body_mass_g", BILL[0]], 6, "euclidean", False),
        (["body_mass_g", "year"], 2, "chebyshev", True),
        (BILL[::-1], 100, "manhattan", True),
    ],
)
def test_predictions_and_map_equal_the_librarys(show, penguins, columns, k, metric, standardise):
    page, model = show(penguins), library(PENGUINS, columns, "species", k, metric, standardise)
    for name, column in zip(("Across", "Up"), columns, strict=True):
        page.select_option(f"#{name.lower()}", label=column)
    page.select_option("#metric", metric)
    page.set_checked("#standardise", standardise)
    page.fill("#k", str(k))
    # Each cell comes from another row, so that distances tie and classes compete.
    points = np.random.default_rng(k).permuted(PENGUINS[columns].dropna().values, axis=0)[:25]
    assert answers(page, points) == model.predict(points).tolist()
    assert_map_equals(page, model)
    accuracy = np.mean(model[-1].predict(None) == PENGUINS.dropna(subset=columns).species)
    assert f"{accuracy:.1%} right" in page.inner_text("#score")
    assert "2 of 344 rows" in page.inner_text("#gaps")


def test_dragging_moves_the_query_its_neighbours_and_the_vote(show, penguins):
    page, model = show(penguins), library(PENGUINS, BILL, "species", 15)
    box, seen = page.locator("#plot").bounding_box(), set()
    page.hover("#query")
    page.mouse.down()
    for across, up in (0.2, 0.7), (0.45, 0.45), (0.6, 0.2), (0.7, 0.7):
        page.mouse.move(box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"])
        point = query(page)
        assert point == pytest.approx([axis(page, "x")(across), axis(page, "y")(up)], abs=0.06)
        assert page.inner_text("#prediction") == model.predict([point])[0]
        votes = page.locator(".vote .number").all_inner_texts()
        assert list(map(int, votes)) == (model.predict_proba([point])[0] * 15).round().tolist()
        distances = list(map(float, page.locator("#nearest .distance").all_inner_texts()))
        expected = model[-1].kneighbors(model[0].transform([point]), 15)[0][0]
        assert distances == pytest.approx(expected, rel=0.006)
        seen.add(page.inner_text("#prediction"))
    page.mouse.up()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    assert (query(page), len(seen)) == (point, 3)


def test_the_keyboard_reaches_everything(show, penguins):
    page, order = show(penguins), []
    before = query(page)
    for keys in [], [], [], ["Space"], ["Home", "ArrowRight"], ["ArrowRight", "Shift+ArrowDown"]:
        for key in "Tab", *keys:
            page.keyboard.press(key)
        order.append(page.evaluate("document.activeElement.id"))
    assert order == ["across", "up", "metric", "standardise", "k", "query"]
    assert np.sign(np.subtract(query(page), before)).tolist() == [1, -1]
    assert page.inner_text("#k-value") == "2"
    assert_map_equals(page, library(PENGUINS, BILL, "species", 2, standardise=False))


def test_a_phone_needs_no_sideways_scrolling_and_a_tap_moves_the_query(show, penguins):
    page = show(penguins, width=320, has_touch=True, is_mobile=True, device_scale_factor=2)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    box = page.locator("#plot").bounding_box()
    page.tap("#plot", position={"x": 0.7 * box["width"], "y": 0.85 * box["height"]})
    settle(page)
    assert page.inner_text("#prediction") == "Gentoo"
    top = page.locator("#controls").bounding_box()["y"]
    for part in "#prediction", "#score":
        assert 0 < page.locator(part).bounding_box()["y"] - top < 300


def test_means_equal_the_librarys(show):
    frame = PENGUINS.dropna(subset="body_mass_g")
    page = show(page_of(frame, "body_mass_g", nearkin.AutoKNNRegressor, columns=BILL).html)
    points = np.random.default_rng(0).uniform((30, 13), (60, 22), (30, 2))
    found = [float(text.replace(",", "")) for text in answers(page, points)]
    expected = library(frame, BILL, "body_mass_g", 15).predict(points)
    assert found == pytest.approx(expected, abs=0.5)
    assert page.eval_on_selector_all("img", "(all) => all.map((e) => e.naturalWidth > 0)") == [1, 1]


def test_twelve_classes_named_with_markup_stay_text(show):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(9, size=(200, 2)) / 2, columns=[MARKUP, "y" + MARKUP])
    columns, target = list(frame), "t" + MARKUP
    frame[target] = [f"{code:02}{MARKUP}" for code in random.integers(12, size=200)]
    page = show(page_of(frame, target, columns=columns, title=MARKUP).html, width=360)
    model, points = library(frame, columns, target, 15), random.integers(17, size=(30, 2)) / 4
    assert answers(page, points) == model.predict(points).tolist()
    assert_map_equals(page, model)
    assert page.title() == page.text_content("h1") == page.text_content("#x-name") == MARKUP
    assert page.get_attribute("#matrix tbody th", "title") == "00" + MARKUP
    assert (page.locator("img").count(), page.locator("script").count()) == (2, 2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_strays_vote_from_beyond_the_axes_and_columns_may_share_no_row(show):
    values = np.random.default_rng(0).random(200)
    frame = pd.DataFrame({"a": values, "b": values[::-1], "label": values + values[::-1] > 1})
    frame.loc[0, "b"] = 1000
    frame["early"], frame["late"] = frame.a.where(frame.index < 90), frame.a.where(frame.index > 90)
    page = show(page_of(frame, "label", columns=["a", "b", "early", "late"]).html)
    assert_map_equals(page, library(frame, ["a", "b"], "label", 15))
    assert "still voting: 1" in page.inner_text("#gaps")
    assert axis(page, "y")(1) < 2
    page.click("#all")
    assert axis(page, "y")(1) > 1000
    page.select_option("#across", label="early")
    page.select_option("#up", label="late")
    settle(page)
    assert page.inner_text("#reason") == "No row has both of these columns."
    page.select_option("#up", label="b")
    assert page.inner_text("#k-value") == "15"


def test_it_works_inside_a_notebooks_frame(show):
    frame = show(page_of(PENGUINS, "species", columns=BILL)._repr_html_()).frame_locator("iframe")
    frame.locator("#plot[aria-busy=false]").click(position={"x": 20, "y": 20})
    frame.locator("#prediction", has_text="Adelie").wait_for()


def test_all_neighbours_are_listed_by_their_rows_and_give_the_mean(show):
    frame, columns = PENGUINS.dropna(subset="body_mass_g"), ["flipper_length_mm", "bill_depth_mm"]
    page = show(page_of(frame, "body_mass_g", nearkin.AutoKNNRegressor, columns=columns).html)
    assert answers(page, np.array([[207, 16.5]])) == ["4,712"]
    rows = list(map(int, page.locator("#nearest .line").all_inner_texts()))
    assert (len(rows), round(frame.body_mass_g.iloc[rows].mean())) == (15, 4712)
    # The residuals lead to the full model's rows.
    page.click("#rows-list tbody tr:nth-child(3)")
    title, ring = page.inner_text("#case-title"), page.locator("#ring")
    place = [ring.evaluate(f"(ring) => ring.offset{side}") for side in ("Left", "Top")]
    page.click("#to-worst")
    assert page.inner_text("#case-title") != title
    page.click("#residuals", position=dict(zip("xy", place, strict=True)))
    assert page.inner_text("#case-title") == title


def test_the_matrix_and_the_suspects_lead_to_rows_beside_their_neighbours(show):
    frame = PENGUINS.dropna().reset_index(drop=True)
    page = show(page_of(frame, "sex").html)

    def line(name):
        return page.locator(f"#comparison tr:has(th:text-is('{name}')) td").all_inner_texts()

    count = page.inner_text("#matrix [data-cell='0,1']")
    page.click("#matrix [data-cell='0,1']")
    assert page.locator("#rows-list tbody tr").count() == int(count)
    assert "It is female, and was predicted to be male" in page.inner_text("#case-words")
    rows = frame.loc[list(map(int, line("Row")))]
    assert (line("island"), line("sex")) == (rows.island.tolist(), rows.sex.tolist())
    assert list(map(float, line("bill_depth_mm"))) == rows.bill_depth_mm.tolist()
    page.click("#to-suspects")
    own, *others = line("sex")
    assert len(others) == 7
    assert others.count(own) <= 2


def test_the_controls_keep_their_state_and_an_empty_box_gets_a_prompt(show):
    columns = [*BILL, "body_mass_g"]
    page = show(page_of(PENGUINS, "species", k=5, metric="manhattan", columns=columns).html)
    assert (page.input_value("#k"), page.input_value("#metric")) == ("5", "manhattan")
    page.fill("#x", "")
    page.fill("#y", "19")
    settle(page)
    assert (page.inner_text("#prediction"), page.is_visible("#nearest")) == ("", False)
    assert "Type a number for bill_length_mm" in page.inner_text("#reason")
    page.fill("#x", "500")
    page.press("#query", "ArrowUp")
    assert query(page)[0] == 500 < axis(page, "x")(1)
    page.fill("#k", "40")
    page.select_option("#metric", "chebyshev")
    page.select_option("#up", label="body_mass_g")
    assert (query(page)[0], page.input_value("#k")) == (500, "40")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    settle(page)
    assert page.input_value("#k") == page.inner_text("#k-value")
    up = columns[int(page.input_value("#up"))]
    assert page.inner_text("#y-name") == up
    k, metric = int(page.input_value("#k")), page.input_value("#metric")
    assert_map_equals(page, library(PENGUINS, [BILL[0], up], "species", k, metric))


def test_a_far_class_is_on_the_plot_and_long_names_differ_in_the_dark_too(show):
    frame = pd.DataFrame(np.random.default_rng(0).random((600, 2)), columns=["hour", "金額"])
    ends = np.where(frame.index < 4, "fraud", np.where(frame.hour > 0.5, "late", "early"))
    frame["label"] = [f"Customer complaint about the billing of {end}" for end in ends]
    frame.loc[:3, "金額"] += 900
    page = show(page_of(frame, "label", k=3, columns=["hour", "金額"]).html, color_scheme="dark")
    assert axis(page, "y")(1) > 900
    page.click("#most")
    page.click("#closer")
    assert 0.4 < axis(page, "y")(1) - axis(page, "y")(0) < 0.7
    settle(page)
    for names in ".vote .named", "#matrix .heading", "#matrix tbody th":
        found = page.locator(names).all_inner_texts()
        assert [text[-4:] for text in found] == ["arly", "raud", "late"]
    corner = """(map) => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.drawImage(map, 0, 0);
        return pen.getImageData(0, 0, 1, 1).data[1];
    }"""
    assert page.eval_on_selector("#map", corner) < 100
    page.emulate_media(color_scheme="light")
    settle(page)
    assert page.eval_on_selector("#map", corner) > 200


@pytest.mark.parametrize(
    ("targets", "pattern"),
    [
        (np.linspace(51.5, 51.508, 200), r"51\.50\d{1,3}"),
        (np.linspace(1950, 2020, 200).round(), r"\d{4}(\.\d)?"),
        (np.repeat([0, 5e4, 9e4], [197, 2, 1]), r"[\d,]+"),
    ],
)
def test_digits_and_the_scale_suit_the_spread(show, targets, pattern):
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    page = show(page_of(frame.assign(y=targets), "y", nearkin.AutoKNNRegressor).html)
    settle(page)
    assert re.fullmatch(pattern, page.inner_text("#prediction"))
    low, high = (
        float(text[2:].replace(",", "")) for text in page.locator(".ends span").all_inner_texts()
    )
    assert high - low > np.ptp(targets) / 2
