"""The pages of real runs, opened in a real browser."""

import json
import shutil

import numpy as np
import pytest

import rankproof as rp
from rankproof.reports.html import render_html, write_html
from tests.exports.running import EXAMPLES
from tests.html.browser import chromium

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

MARKUP = "</code></title></style><script>document.title='owned'</script><img src=x>\"'&amp;{{7*7}}"
HOSTILE = [MARKUP, "\u202ereversed\x1b[2J\0", "w" * 500, "עברית 中文 😀"]
PAGES = ["check", "matrix", "infer", "audit", "diff", "unchanged"]
FAULTY = f"""
def search(query, candidates, k):
    if k == 0:
        raise ValueError({MARKUP!r})
    return [(name, sum(a * b for a, b in zip(query, vector))) for name, vector in candidates][:k]
"""


@pytest.fixture(scope="module")
def pages(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "<b>.py").write_text(FAULTY)
    only = ["--only", "directions", "--only", "k-zero", "--only", "filters"]
    cli("check", "<b>.py:search", *only, "--html", "check.html", cwd=folder)
    sound = f"{EXAMPLES}/search.py:search"
    cli("check", sound, "<b>.py:search", *only, "--html", "matrix.html", cwd=folder)

    random = np.random.default_rng(0)
    corpus, queries = random.standard_normal((60, 8)), random.standard_normal((20, 8))
    ids = [f"{HOSTILE[row % 4]}{row}" for row in range(60)]
    with (folder / "<i>.jsonl").open("w") as log:
        for query in queries:
            for item_id, vector in zip(ids[:20], corpus, strict=False):
                score = rp.unit(query) @ rp.unit(vector) * (0.5 if vector[0] < 0 else 1)
                row = {"query": list(query), "candidate": list(vector), "id": item_id}
                print(json.dumps(row | {"score": score}), file=log)
    cli("infer", "<i>.jsonl", "--html", "infer.html", cwd=folder)

    def audit(name, vectors, first):
        hits = rp.Index(vectors, ids).search_many(queries, 5 + first)
        results = {row: found[first:] for row, found in enumerate(hits)}
        labels = {MARKUP: name + MARKUP}
        return rp.audit(
            vectors, queries, ids=ids, results=results, k=5, labels=labels, output=folder / name
        )

    audit("before", corpus, 0)
    write_html(
        audit("after", corpus + 0.1 * random.standard_normal((60, 8)), 1), folder / "audit.html"
    )
    cli("diff", "before", "after", "--html", "diff.html", cwd=folder)
    write_html(rp.diff(folder / "before", folder / "before"), folder / "unchanged.html")
    return folder


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def count(tab, selector):
    return tab.evaluate(f"document.querySelectorAll({selector!r}).length")


def text(tab):
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    return tab.evaluate("document.body.innerText")


@pytest.mark.parametrize(
    ("page", "verdict"),
    list(zip(PAGES, ["FAIL", "FAIL", "EXACT", "FAIL", "CHANGED", "UNCHANGED"], strict=True)),
)
def test_a_page_leads_with_its_verdict_fits_a_phone_and_loads_nothing(pages, tab, page, verdict):
    tab.open(pages / f"{page}.html", width=340)
    assert text(tab).split()[0] == verdict
    assert tab.evaluate("document.documentElement.scrollWidth") <= 340
    assert len(tab.seen("Network.requestWillBeSent")) == 1
    assert tab.seen("Log.entryAdded") == []
    assert count(tab, "script, img, code *") == 0


@pytest.mark.parametrize("page", ["check", "matrix", "audit", "diff"])
def test_markup_stays_text(pages, tab, page):
    tab.open(pages / f"{page}.html")
    assert MARKUP in " ".join(text(tab).split())


def test_control_characters_are_shown_and_other_scripts_are_kept(pages, tab):
    tab.open(pages / "audit.html")
    assert r"\u202ereversed\x1b[2J\x00" in text(tab)
    assert HOSTILE[3] in text(tab)


def test_light_and_dark_differ(pages, tab):
    def brightness(scheme):
        tab.open(pages / "diff.html", scheme=scheme)
        style = "getComputedStyle(document.body)"
        colours = tab.evaluate(f"[{style}.backgroundColor, {style}.color]")
        return [int(colour.removeprefix("rgb(").split(",")[0]) for colour in colours]

    (light_page, light_ink), (dark_page, dark_ink) = brightness("light"), brightness("dark")
    assert min(light_page, dark_ink) > 200 and max(dark_page, light_ink) < 50


def test_a_failure_in_the_matrix_links_to_its_witness(pages, tab):
    tab.open(pages / "matrix.html")
    witness = "document.querySelector(document.querySelector('.matrix a[href]').hash).innerText"
    assert "--only directions" in tab.evaluate(witness)


def test_both_branches_and_the_residuals_are_drawn(pages, tab):
    tab.open(pages / "infer.html")
    assert count(tab, "svg") == 2
    assert (
        min(
            count(tab, f"{group} circle{branch}")
            for group, branch in ((".seen", ".s0"), (".seen", ".s1"), (".fitted", ""))
        )
        > 50
    )


def test_the_charts_account_for_every_query_and_hit(pages, tab):
    tab.open(pages / "audit.html")
    assert tab.evaluate("[...document.querySelectorAll('rect')].map(bar => bar.textContent)") == [
        "from 0.80: 20"
    ]
    tab.open(pages / "diff.html")
    hits_before = (
        "[...document.querySelectorAll('.grid tr:not(:last-child) td')].map(c => +c.title)"
    )
    assert sum(tab.evaluate(hits_before)) == 20 * 5
    assert "Document drift" in text(tab) and count(tab, "rect") > 3


@pytest.mark.parametrize(
    "score", [lambda random: random.random(), lambda _: 1.0], ids=["noise", "constant"]
)
def test_scores_with_no_formula_still_have_a_page(score):
    random = np.random.default_rng(1)
    rows = [
        {"query": query, "candidate": random.standard_normal(4), "score": score(random)}
        for query in random.standard_normal((10, 4))
        for _ in range(10)
    ]
    inference = rp.infer(rows)
    assert f"<title>{inference.verdict}:" in render_html(inference)


def test_a_page_that_fails_leaves_the_old_one(tmp_path):
    (tmp_path / "page.html").write_text("old")
    with pytest.raises(AttributeError):
        write_html(object(), tmp_path / "page.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_only_a_page_is_ever_replaced(tmp_path):
    audit = rp.audit([[1, 0]], [[1, 0]], results=[[0]])
    data, page = tmp_path / "docs.csv", tmp_path / "report"
    data.write_text("id,vector\n")
    with pytest.raises(rp.InvalidInput, match=r"docs\.csv exists and is no web page"):
        write_html(audit, data)
    assert data.read_text() == "id,vector\n"
    for _ in range(2):
        write_html(audit, page)
    assert page.read_text() == render_html(audit)
