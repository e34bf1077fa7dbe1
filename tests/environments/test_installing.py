import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers.running import blocked, cli, run, said, validate
from helpers.wheels import build_wheel

import wheelaudit

pytestmark = pytest.mark.usefixtures("no_index")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WHEELAUDIT_CACHE_DIR", str(tmp_path / "my cache"))
    return tmp_path / "my cache"


def user_of_dep(code="import dep", **options):
    return validate(build_wheel(".", {"demo/__init__.py": code}, requires=["dep"]), **options)


def installed(report):
    return dict(report.run.environment.packages)["dep"]


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_unmet_requirement(installer):
    assert "dep" in said(user_of_dep(installer=installer), "install-failed")


def test_pips_configuration_is_honoured_and_the_best_of_all_indexes_wins(index, monkeypatch):
    index.add(*(build_wheel("remote", name="dep", version=version) for version in ("2.0", "3.0")))
    local = build_wheel("local/dep", name="dep")
    Path("local/dep/index.html").write_text(f'<a href="{local.name}">x</a>')
    Path("limits.txt").write_text("dep<3")
    Path("pip.conf").write_text(
        f"[global]\nextra-index-url = {Path('local').absolute().as_uri()}\n[install]\nconstraint = limits.txt\n"
    )
    Path("pyproject.toml").write_text('[tool.uv]\nconstraint-dependencies = ["dep==1.0"]\n')
    monkeypatch.setenv("PIP_CONFIG_FILE", os.path.abspath("pip.conf"))
    assert installed(user_of_dep()) == "2.0"


def test_a_failing_index_is_incomplete_and_its_password_is_not_told(index, monkeypatch):
    index.failures = 99
    monkeypatch.setenv("PIP_RETRIES", "0")
    report = user_of_dep(index_url=index.url.replace("//", "//user:hunter2@"))
    assert "503" in blocked(report)
    assert "hunter2" not in repr(report)


def test_a_sibling_wheel_meets_a_requirement():
    build_wheel("dist", {"demo/__init__.py": "import dep"}, requires=["dep==1.0"])
    build_wheel("dist", name="dep")
    assert wheelaudit.audit("dist").verdict == "pass"


def test_dependencies_and_their_bytecode_are_reused_but_a_rebuilt_one_is_not(cache):
    build_wheel("my deps", name="dep")
    assert [user_of_dep(find_links="my deps").run.environment.reused for _ in range(2)] == [False, True]
    assert list(cache.glob("environments/**/dep/__pycache__/*.pyc"))
    assert not list(cache.glob("environments/**/demo*"))
    build_wheel("my deps", {"dep/__init__.py": "raise ValueError('rebuilt')"}, name="dep")
    assert "rebuilt" in said(user_of_dep(find_links="my deps"), "import-failed")


def test_bytecode_is_compiled_ahead_of_the_import_without_running_the_module(cache, monkeypatch):
    monkeypatch.setattr("wheelaudit.probe.transcript.usable_cores", lambda: 2)
    wait = "import glob, time\nwhile not glob.glob(__path__[0] + '/__pycache__/later.*.pyc'): time.sleep(0.01)\n"
    files = {
        "dep/__init__.py": wait + "'''\nfrom . import later, broken\n'''",
        "dep/later.py": f"open({str(cache / 'ran')!r}, 'w')",
        "dep/broken.py": "def (",
    }
    build_wheel("deps", files, name="dep")
    assert user_of_dep(find_links="deps", timeout=30).verdict == "pass"
    assert not (cache / "ran").exists()


def test_only_what_was_downloaded_is_kept_among_the_downloads(cache, index):
    index.add(build_wheel("remote", name="far"))
    build_wheel("deps", name="dep", requires=["far"])
    assert user_of_dep("import dep, far", find_links="deps").verdict == "pass"
    assert {path.parent.name for path in cache.glob("downloads/**/__init__.py")} == {"far"}
    assert all(path.stat().st_nlink == 1 for path in cache.glob("environments/**/__init__.py"))
    assert user_of_dep("import dep, far", find_links="deps", offline=True, keep_env=True).verdict == "pass"


@pytest.mark.parametrize(
    "mischief",
    [
        "open(dep.__file__, 'w').write('LEAKED = 1')",
        "open(os.path.dirname(dep.__path__[0]) + '/x.pth', 'w').write('import dep; dep.LEAKED = 1')",
        "open(dep.__cached__, 'r+b').write(open(dep.__cached__, 'rb').read(16)"
        " + marshal.dumps(compile('LEAKED = 1', '', 'exec')))",
    ],
)
def test_nothing_leaks_into_the_next_run(mischief):
    build_wheel("deps", name="dep")
    assert user_of_dep(f"import dep, marshal, os\n{mischief}", find_links="deps").verdict == "pass"
    assert user_of_dep("import dep\nassert not hasattr(dep, 'LEAKED')", find_links="deps").verdict == "pass"


def test_audits_run_at_once(cache):
    build_wheel("deps", name="dep")
    wheels = [
        build_wheel(str(n), {"demo/__init__.py": f"import time; time.sleep(0.5); assert {n}"}, requires=["dep"])
        for n in range(3)
    ]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda wheel: cli(wheel, "-f", "deps").returncode, wheels)) == [1, 0, 0]
    assert not list(cache.glob("runs/*"))


def test_the_cache_is_bounded_and_can_be_cleared(cache):
    build_wheel("deps", name="dep")
    user_of_dep(find_links="deps", cache_size="1kB")
    assert not list(cache.glob("environments/*"))
    user_of_dep(find_links="deps")
    (cache / "mine.txt").write_text("")
    assert list(cache.glob("environments/*"))
    assert str(cache) in cli("cache", "clear").stdout
    assert [path.name for path in cache.rglob("*") if path.is_file()] == ["mine.txt"]


def test_keep_env_says_how_to_enter():
    enter = validate(build_wheel("."), keep_env=True).run.environment.enter
    assert run("sh", "-c", f"{enter} -c 'import demo'").returncode == 0


def test_a_wheel_renamed_by_a_download_installs():
    wheel = build_wheel("déjà vu", version="1.0+cpu").rename("déjà vu/demo-1.0%2Bcpu-py3-none-any (1).whl")
    report = validate(wheel)
    assert (report.verdict, report.level, report.version) == ("pass", "imported", "1.0+cpu")
