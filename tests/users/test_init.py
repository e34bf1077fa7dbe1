"""The configuration that `init` prints passes its wheels, and fails those that lose something."""

import random
from pathlib import Path

import pytest
from helpers.compilers import cuda, library
from helpers.running import cli, cli_json
from helpers.wheels import build_wheel

pytestmark = pytest.mark.usefixtures("no_index")


def init(*arguments, code=0):
    done = cli("init", *arguments)
    assert done.returncode == code, done.stderr
    Path("wheelaudit.toml").write_text(done.stdout)
    return done


def errors(*arguments):
    code, wheels = cli_json(*arguments)
    found = {finding["rule"] for wheel in wheels for finding in wheel["findings"] if finding["severity"] == "error"}
    assert code == bool(found), wheels
    return found


def gpu_wheel(folder, *targets, version="1.0+cu130", **files):
    return build_wheel(folder, {"demo/libx.so": cuda(*targets), **files}, version=version)


def test_each_variant_keeps_its_gpus_and_its_size():
    gpu_wheel("dist", "sm_80", "sm_90")
    build_wheel("dist", {"demo/libx.so": library()}, version="1.0+cpu")
    init("--static", "dist")
    assert errors("--static", "dist") == set()
    assert errors("--static", gpu_wheel("next", "sm_80")) == {"arch-missing"}
    heavy = build_wheel("next", {"demo/libx.so": library(), "demo/a": random.randbytes(200_000)}, version="1.0+cpu")
    assert errors("--static", heavy) == {"size-limit"}


def test_a_single_variant_is_required():
    init("--static", gpu_wheel("dist", "sm_90"))
    assert "variant-mismatch" in errors("--static", build_wheel("next", {"demo/libx.so": library()}))


def test_what_is_broken_today_is_excused_and_nothing_else():
    files = {"demo/__init__.py": "from . import core", "demo/core.py": "", "demo/old.py": "1 / 0"}
    assert 'optional-modules = ["demo.old"]' in init(build_wheel("dist", files)).stdout
    assert errors("dist", "--fail-on", "module-broken") == set()
    worse = build_wheel("next", {**files, "demo/new.py": "1 / 0"})
    assert cli("--fail-on", "module-broken", worse).returncode == 1


def test_a_wheel_that_does_not_import_is_not_excused():
    done = init(build_wheel("dist", {"demo/__init__.py": "1 / 0"}), code=1)
    assert "will not pass yet" in done.stderr and "import-failed" not in done.stdout


def test_the_file_that_it_replaces_is_not_read():
    Path("wheelaudit.toml").write_text("max-size = = 1")
    assert "max-size" in init("--static", build_wheel("dist")).stdout


def test_a_baseline_is_an_earlier_wheel_and_an_sdist_is_none(index):
    wheel = build_wheel("dist", version="1.1")
    sdist = Path("demo-1.0.tar.gz")
    sdist.write_bytes(b"source")
    index.add(sdist)
    output = init("--static", wheel).stdout
    assert "an sdist is none" in output and '\nbaseline = "index"' not in output
    index.add(build_wheel("old", version="1.0"))
    assert init("--static", wheel).stdout.startswith('baseline = "index"')
    assert errors("--static", wheel) == set()


@pytest.mark.parametrize(("added", "limit"), [(10_000, "10%"), (300_000, "15")])
def test_the_growth_limit_admits_the_release_at_hand(index, added, limit):
    index.add(build_wheel("old", {"demo/a": random.randbytes(200_000)}, version="0.9"))
    wheel = build_wheel("dist", {"demo/a": random.randbytes(202_000 + added)})
    assert f'max-growth = "{limit}' in init("--static", wheel).stdout
    assert errors("--static", wheel) == set()


def test_libraries_that_cannot_load_here_are_named_as_the_obstacle():
    wheel = build_wheel("dist", {"demo/libx.so": library(links=("libtransport.so.1",))})
    assert "libtransport.so.1" in init(wheel, code=1).stderr
