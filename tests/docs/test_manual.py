"""The manual keeps up with the code, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from baton.steps.step import known_steps
from scripts.settings_reference import PAGE, reference

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page: Path) -> list[str]:
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_settings_reference_is_current():
    assert PAGE.read_text() == reference(), "run `make docs`"


def test_every_step_has_its_section_with_the_label_that_the_code_gives():
    sections = re.split(r"^#{2,3} ", prose(ROOT / "docs/methods.md"), flags=re.MULTILINE)
    by_step = {
        name: section
        for section in sections
        for name in re.findall(r"`(\w+)`", section.partition("\n")[0])
    }
    for name, step in known_steps().items():
        if step.__module__.startswith("baton."):
            assert f"Fidelity: {step.fidelity}." in by_step.get(name, ""), name
            assert ("**Experimental.**" in by_step[name]) == step.is_experimental, name


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} <= set(links(ROOT / "README.md"))


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name
)
def test_links_lead_to_a_file_and_a_heading(page):
    def is_broken(link: str) -> bool:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return not target.exists() or bool(anchor and anchor not in anchors(target))

    assert list(filter(is_broken, links(page))) == []
