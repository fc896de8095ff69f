import re

import pytest

import pbo_core as pbo
from pbo_core.study.gates import GATES
from sample_data.generate import generate_optimizer_trials
from tests.matrices import make_noise_matrix

pytestmark = pytest.mark.browser
NOTES = "word " * 3990 + "last words"


@pytest.mark.parametrize("is_adaptive", [False, True])
def test_long_report_signs_on_two_pages_and_continues_in_appendix(browser, tmp_path, is_adaptive):
    frame = (
        generate_optimizer_trials(7) if is_adaptive else make_noise_matrix(800, 12).add_prefix("a very long name " * 9)
    )
    frame.iloc[:, :3] = 0.0
    gates = {name: gate.default_limit for name, gate in GATES.items()}
    study = pbo.run(frame, n_trials=999, noise_draws=19, title="word " * 40, notes=NOTES, require=gates)
    for seed in range(30):
        assert study.changed(n_blocks=4, seed=seed).cscv
    assert not study.changed(require={"worst_split_drawdown": {"max": 0.001}}).passed
    study.freeze()
    pbo.write_report(study, tmp_path / "report.html")
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())

    def count_pdf_pages():
        return len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter")))

    first_sheet, second_sheet = page.locator(".sheet").all_inner_texts()
    assert "failed the limit “at most 0.1%”" in first_sheet
    assert "Continued in the appendix, from page 3: the terms; the author's declarations" in first_sheet
    assert "word word …" in second_sheet
    assert NOTES in page.locator("#continued").inner_text()
    assert page.locator("#continued :is(.pbo-passed, .pbo-failed)").count() == len(GATES)
    assert page.locator(".audit-log tbody tr:visible").count() == 31
    # Wider content would make the browser scale the page down, or clip it.
    assert page.evaluate("document.body.scrollWidth") == 700
    page.add_style_tag(content="#continued > :not(h2), .audit-log { display: none }")
    assert 8 < count_pdf_pages() <= 12
    page.add_style_tag(content="section:not(.sheet) { display: none }")
    assert count_pdf_pages() == 2
    page.close()
