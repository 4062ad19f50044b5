"""The CPU time of Chromium's main thread for opening a report, and for each thing done in it."""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.browser import settled, slide


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path, metavar="report.html")
    file = parser.parse_args().page.resolve()
    print(f"{file.stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(600_000)
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy_s() -> float:
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration")

        actions = {
            "open": lambda: page.goto(file.as_uri()),
            "move the bandwidth": lambda: slide(page, "bandwidth", 9),
            "move the sender's speed": lambda: slide(page, "senderSpeed", 1),
            "filter": lambda: page.select_option("#show", "all"),
            "search": lambda: page.fill("#search", "1"),
            "open a question": lambda: page.click(".question > button"),
        }
        for name, act in actions.items():
            before = busy_s()
            act()
            answered = busy_s()
            settled(page)
            rest = busy_s() - answered
            print(f"{name}: {answered - before:.2f} s, then {rest:.2f} s in the background")


if __name__ == "__main__":
    main()
