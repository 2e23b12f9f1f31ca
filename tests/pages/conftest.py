import pytest

from tests.pages.site import Pages
from tests.support.browser import chromium
from tests.support.hub import validated_hub


@pytest.fixture(scope="package")
def pages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pages")
    with validated_hub(directory / "github") as hub, Pages(hub, directory / "server").serving() as served:
        yield served


@pytest.fixture(scope="package")
def reviewer(pages):
    return pages.client("reviewer")


@pytest.fixture
def shelf(pages):
    return pages.repository()


# Playwright keeps an event loop running in this thread, which must be gone before other tests start their own.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or if the page breaks its own content security policy."""
    problems = []
    with browser.new_context() as context:
        context.set_default_timeout(20_000)
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
        yield context.new_page()
    assert not problems
