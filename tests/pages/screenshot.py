"""Retakes docs/images/comment.png, the demo's first comment: `python -m tests.pages.screenshot`."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from ghapp.demo.story import running
from tests.support import tools
from tests.support.browser import chromium

TARGET = Path(__file__).parents[2] / "docs/images/comment.png"


def main():
    def photograph(markdown):
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 800, "height": 600}, device_scale_factor=1.25)
            page.goto(f"{demo.repository.url}/pull/1")
            page.locator("article[id^=issuecomment]").screenshot(path=TARGET)
        raise SystemExit  # the rest of the story would edit the comment

    os.environ.update(tools.OFFLINE, PATH=tools.engines_path())
    with TemporaryDirectory() as directory, running(Path(directory).resolve(), print, photograph) as demo:
        demo.tell()


if __name__ == "__main__":
    main()
