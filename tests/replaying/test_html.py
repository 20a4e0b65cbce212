"""The pages, in a real browser."""

import pytest

from support.records import case, label, match, payment, trace

HOSTILE = (
    '</td></svg><script>window.ran = 1</script><img src="x" onerror="window.ran = 1">' + "W" * 90
)
MATCHING = [
    record
    for n in range(12)
    for record in (
        case(f"{HOSTILE}{n}", category=[HOSTILE, "fx"][n % 2], payment=payment()),
        trace(f"{HOSTILE}{n}", final=match(confidence=0.88 + n / 100), run=[HOSTILE, "b"][n // 6]),
        label(f"{HOSTILE}{n}", f"INV-{n % 3}"),
    )
]
EXTRACTING = [
    trace(HOSTILE, final={"vendor": HOSTILE}),
    label(HOSTILE, expected={"kind": "fields", "fields": {"vendor": "Acme"}}),
]
EXTRACT = "task: extract\nfields: {vendor: {type: text, costs: {wrong: %d}}}"


@pytest.mark.parametrize(
    ("records", "command", "verdict"),
    [
        (MATCHING, ["report"], "confidently wrong matches"),
        (MATCHING, ["replay", "--threshold", "0.95"], "Coverage falls"),
        (MATCHING, ["sweep", "--min-precision", "0.9"], "No threshold is shown"),
        (EXTRACTING, ["report"], '"vendor" costs most'),
        (EXTRACTING, ["replay", "--config", "dearer.yaml"], "5,000 live, and 9,000 in the replay"),
    ],
    ids=["report", "replay", "sweep", "extract report", "extract replay"],
)
def test_page_is_self_contained_fits_the_window_and_keeps_text_as_text(
    cli, browser, records, command, verdict
):
    cli.ingest(*records)
    cli("consume", "--once", "--config", cli.config(EXTRACT % 5 if records is EXTRACTING else ""))
    cli.write(EXTRACT % 9, "dearer.yaml")
    cli(*command, "--html", "page.html")

    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((cli.folder / "page.html").as_uri())
    assert requests == [page.url]
    assert verdict in page.inner_text("#verdict")
    assert HOSTILE in page.inner_text("body")
    if records is EXTRACTING and command == ["report"]:
        assert {"hallucinated", "abstain_ok"} <= set(page.locator("th").all_inner_texts())
    assert page.locator("script, img").count() == 0
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        clipped = "tables => tables.filter(t => t.scrollWidth > t.clientWidth).length"
        assert width > 360 or page.locator(".scrolls:has(.cards)").evaluate_all(clipped) == 0
        tops = [
            page.locator(part).first.bounding_box()["y"] for part in ("#verdict", "figure", "table")
        ]
        assert tops == sorted(tops)
    page.close()


def test_replay_says_which_fields_it_no_longer_grades(cli):
    cli.ingest(*EXTRACTING)
    cli("consume", "--once", "--config", cli.config(EXTRACT % 5))
    replayed = cli("replay", "--config", cli.config("task: extract\nfields: {vendor: number}"))
    assert 'Graded live, and not in the replay\'s cost: "vendor".' in replayed.out
