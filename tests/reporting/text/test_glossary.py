from pathlib import Path

from pbo_core.reporting.text.glossary import render_glossary_markdown


def test_glossary_page_matches_its_source():
    page = Path(__file__).resolve().parents[3] / "docs" / "glossary.md"
    assert page.read_text("utf-8") == f"{render_glossary_markdown()}\n"
