from pathlib import Path

import pytest
from helpers.running import fired, inspect, said, validate
from helpers.wheels import build_wheel

pytestmark = pytest.mark.usefixtures("no_index")


@pytest.fixture
def wheel():
    return build_wheel("dist", {"demo/__init__.py": "VALUE = 'wheel'"})


def test_it_runs_on_the_wheel_and_not_on_the_sources(wheel):
    for path, text in {"demo/__init__.py": "VALUE = 'source'", "checks/test_it.py": "from demo import VALUE"}.items():
        Path(path).parent.mkdir()
        Path(path).write_text(text)
    before = sorted(Path().rglob("*"))
    commands = [
        "python -c \"from checks.test_it import VALUE; assert VALUE == 'wheel'\"",
        "python {project}/checks/test_it.py",
    ]
    assert fired(validate(wheel, test_command=commands)) == set()
    assert sorted(Path().rglob("*")) == before


def test_each_failure_is_told_with_its_output(wheel):
    text = said(validate(wheel, test_command=["echo two failed; exit 3", "true", "pytest tests"]), "smoke-failed")
    assert "two failed" in text and "true" not in text
    assert "pytest: not found" in text and "goes in --with" in text


def test_a_command_that_hangs_is_stopped(wheel):
    assert "sleep 600" in said(validate(wheel, test_command="sleep 600", timeout=1), "smoke-failed")


def test_a_static_audit_says_that_it_did_not_run(wheel):
    report = inspect(wheel, test_command="false")
    assert any("test-command" in skip.asked_by for skip in report.skipped)
