"""What is fetched of a release, what is kept, and what a release that cannot be read counts as."""

import random
import subprocess
import tempfile
from pathlib import Path

import pytest
from helpers.engines import defining, engine, links, survey, user
from helpers.needs import tool
from helpers.running import blocked, cli, inspect
from helpers.wheels import build_wheel

from wheelaudit.compat.window import RemoteWindow

MEGABYTE = 1 << 20


def noise(size):
    return random.Random(size).randbytes(size)


def large_library(size):
    """Its string table lies at the very end and its symbols at the start, as in libtorch_cpu.so."""
    Path("noise").write_bytes(noise(size))
    Path("unit.c").write_text(
        'int start(void) { return 0; } __asm__(".section .rodata\\n.incbin \\"noise\\"\\n.text");'
    )
    subprocess.run([tool("gcc"), "-shared", "-fPIC", "unit.c", "-o", "libengine.so"], check=True)
    subprocess.run([tool("patchelf"), "--set-rpath", "$ORIGIN/" + "x" * 200, "libengine.so"], check=True)
    return Path("libengine.so").read_bytes()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WHEELAUDIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_only_the_needed_member_is_fetched_and_only_once(index, cache, tmp_path, monkeypatch):
    files = {"engine/libengine.so": large_library(20 * MEGABYTE), "engine/libother.so": noise(3 * MEGABYTE)}
    index.add(build_wheel("releases", files, name="engine"))
    wheel = user("start")
    # Any temporary file would now be an error.
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))

    assert links(survey(wheel)) == {"1.0": True}
    assert 20 * MEGABYTE < index.served < 20.1 * MEGABYTE
    assert sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) < 10_000

    index.served = 0
    assert links(survey(wheel)) == {"1.0": True}
    assert index.served < 1000


def test_a_window_fetches_again_only_what_it_has_let_go():
    data = noise(30 * MEGABYTE)
    fetched = []

    def read_range(start, end):
        for offset in range(start, end, 100_000):
            piece = data[offset : min(offset + 100_000, end)]
            fetched.append(len(piece))
            yield piece

    window = RemoteWindow(read_range, 5, len(data))
    for offset in (len(data) - 10, 5, 7 * MEGABYTE, 25 * MEGABYTE):
        window.seek(offset)
        assert window.read(1000) == data[offset : offset + 1000]
    assert sum(fetched) == len(data) - 5
    window.seek(15 * MEGABYTE + 10)
    assert window.read(1000) == data[15 * MEGABYTE + 10 :][:1000]
    assert sum(fetched) == len(data) - 5 + MEGABYTE


def test_a_server_without_ranges_is_downloaded_from_once(index, cache):
    index.ranges = False
    index.add(engine("1.0"), engine("2.0", "start"))
    assert links(survey(user("start"))) == {"1.0": False, "2.0": True}
    index.served = 0
    assert links(survey(user("start"))) == {"1.0": False, "2.0": True}
    assert index.served < 1000


def test_a_rebuilt_release_is_read_anew(no_index, cache):
    engine("1.0")
    assert links(survey(user("start"), **{"find-links": ["releases"]})) == {"1.0": False}
    engine("1.0", "start")
    assert links(survey(user("start"), **{"find-links": ["releases"]})) == {"1.0": True}


def test_the_cache_may_be_damaged_cleared_or_off(index, cache):
    index.add(engine("1.0", "start"))
    assert links(survey(user("start"), **{"cache-size": "0"})) == {"1.0": True}
    assert not list(cache.rglob("*.z"))

    survey(user("start"))
    records = list(cache.rglob("*.z"))
    assert records
    for path in records:
        path.write_bytes(path.read_bytes()[:-5])
    assert links(survey(user("start"))) == {"1.0": True}

    assert cli("cache", "clear").returncode == 0
    assert not list(cache.rglob("*.z"))
    assert links(survey(user("start"), **{"cache-size": "10B"})) == {"1.0": True}
    assert not list(cache.rglob("*.z"))


def with_a_changed_byte(data):
    middle = data.index(b"engine/libengine.so") + 300
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("spoil", [with_a_changed_byte, lambda data: data[:-100], lambda data: b"<html>"])
def test_a_release_that_cannot_be_read_is_unknown(index, cache, spoil):
    broken = engine("2.0", "start")
    index.add(engine("1.0", "start"))
    index.files[broken.name] = spoil(broken.read_bytes())
    report = inspect(user("start"), bounds=True)
    assert links(report) == {"1.0": True, "2.0": None}
    assert broken.name in blocked(report)
    assert survey(user("start", requires="engine<2")).verdict == "pass"


def test_a_library_that_is_no_elf_file_is_unknown(index, cache):
    index.add(build_wheel("releases", {"engine/libengine.so": "INPUT(libengine.so.1)"}, name="engine"))
    assert links(survey(user("start"))) == {"1.0": None}


def test_an_index_that_refuses_is_not_a_pass(index):
    index.add(build_wheel("releases", {"engine/libengine.so": defining("start")}, name="engine"))
    index.password = "secret"
    assert "401" in blocked(inspect(user("start"), bounds=True))
