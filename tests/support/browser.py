"""Using the report's page in a browser."""


def settled(page):
    """Wait for what is worked out in the background."""
    page.wait_for_selector("[aria-busy]", state="detached")
    return page


def slide(page, control, position):
    """Move a slider, as dragging it and letting go does."""
    page.locator(f"#{control}").evaluate(
        """(slider, position) => {
            slider.value = position;
            for (const event of ["input", "change"]) slider.dispatchEvent(new Event(event));
        }""",
        position,
    )
