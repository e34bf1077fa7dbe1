import pytest
from helpers.compilers import cuda, library
from helpers.running import cli
from helpers.wheels import build_wheel


def test_a_clean_pass_takes_under_ten_lines():
    old = build_wheel("old", {"demo/a.so": cuda("sm_80", "sm_90", runtime="static")}, version="0.9")
    new = build_wheel("new", {"demo/a.so": cuda("sm_80", "sm_90", runtime="static")})
    lines = cli(new, "--baseline", old, "--max-size", "5MB", "--max-growth", "5%").stdout.splitlines()
    assert len(lines) < 10
    assert lines[-1].startswith("PASS (")
    assert any(line.startswith("Not checked: ") for line in lines)


@pytest.mark.parametrize(
    ("files", "flags", "verdict"),
    [
        ({"demo/a.so": library(rpath="/build")}, ["--static"], "PASS (static), 1 warning"),
        ({"demo/__init__.py": "1 / 0"}, [], "FAIL (import failed), 1 error"),
        ({}, ["--static", "--max-size", "10"], "FAIL (static), 1 error"),
        ({}, ["--require", "gpu", "-v"], "INCOMPLETE (imported)"),
    ],
)
def test_the_last_line_is_the_verdict(files, flags, verdict):
    assert cli(build_wheel(".", files), *flags).stdout.splitlines()[-1].startswith(verdict)


def test_diff_leads_with_its_answer():
    old = build_wheel("old", {"demo/a.so": cuda("sm_80"), "demo/b.so": library()}, version="0.9")
    new = build_wheel("new", {"demo/a.so": cuda("sm_80", "sm_90"), "demo/b.so": library()})
    _, answer, *_ = filter(None, cli("diff", old, new).stdout.splitlines())
    assert answer.split()[0] == "Change"
    assert answer.endswith(" in a.so")
