import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A cache that no other test shares."""
    monkeypatch.setenv("WHEELAUDIT_CACHE_DIR", str(tmp_path / "my cache"))
    return tmp_path / "my cache"


@pytest.fixture
def index(index):
    """In HTML, as most private indexes are."""
    index.html = True
    return index
