import sys

import pytest

from tests.support import browser


def test_missing_chromium_is_fetched_or_fails_clearly(tmp_path, monkeypatch):
    own = tmp_path / "chrome"
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(browser, "_install_commands", lambda: [[sys.executable, "-c", "exit('no ' + 'network')"]])
    with pytest.raises(RuntimeError, match=r"(?s)Put `chromium` on PATH.*no network"):
        browser.executable(own)
    monkeypatch.setattr(browser, "_install_commands", lambda: [[sys.executable, "-c", f"open({str(own)!r}, 'w')"]])
    assert browser.executable(own) == own
