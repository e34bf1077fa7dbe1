"""The second import of --bounds, and whom it blames."""

import sys

import pytest
from helpers import needs
from helpers.running import blocked, fired, inspect, said, validate
from helpers.wheels import build_wheel

from wheelaudit.environments.interpreter import installed_pythons
from wheelaudit.model.ranges import Pinned

pytestmark = pytest.mark.usefixtures("no_index")

THIS_PYTHON = f">=3.{sys.version_info.minor}"


def release(name, version, code="", **options):
    build_wheel("releases", {f"{name}/__init__.py": code}, name=name, version=version, **options)


def at_bounds(code, requires=(), python=THIS_PYTHON, **options):
    wheel = build_wheel(".", {"demo/__init__.py": code}, requires=requires, metadata=f"Requires-Python: {python}\n")
    return validate(wheel, bounds=True, find_links=["releases"], **options)


@pytest.fixture(autouse=True)
def releases(isolated):
    for name in ("helper", "other"):
        release(name, "1.0", "NEW = False")
        release(name, "2.0", "NEW = Self = True")


@pytest.fixture
def older_python():
    for minor in range(8, sys.version_info.minor):
        if any(installed_pythons(minor)):
            return f"3.{minor}"
    return needs.skip("no older Python is installed")


def test_only_the_requirement_at_fault_is_blamed():
    report = at_bounds("from helper import Self", ["helper>=1.0", "other>=1.0"], with_=["helper==2.0"])
    assert fired(report, "error") == {"requirement-too-loose"}
    text = said(report, "requirement-too-loose")
    assert "helper 1.0" in text
    assert "helper 2.0 works" in text
    assert "other" not in text


def test_sound_bounds_pass_and_are_recorded(older_python):
    report = at_bounds("from helper import Self", ["helper>=2.0", "other"], f">={older_python}")
    assert report.verdict == "pass"
    assert report.ranges.lowest_import.python.startswith(f"{older_python}.")
    assert report.ranges.lowest_import.requirements == (Pinned("helper", "2.0"), Pinned("other", "1.0"))


def test_requirements_that_fail_only_together_are_blamed_together():
    report = at_bounds("import helper, other\nassert helper.NEW or other.NEW", ["helper", "other"])
    assert "helper 1.0, other 1.0, but fails with them together" in said(report, "requirement-too-loose")


def test_the_python_is_blamed_and_no_requirement(older_python):
    code = f"import sys\nassert sys.version_info[1] == {sys.version_info.minor}"
    report = at_bounds(code, ["helper"], f">={older_python}")
    assert fired(report, "error") == {"python-floor"}
    assert older_python in said(report, "python-floor")


def test_a_requirement_that_the_old_python_holds_back_is_blamed_and_not_the_python(older_python):
    release("held", "1.0")
    release("held", "2.0", "Self = True", metadata=f"Requires-Python: {THIS_PYTHON}\n")
    report = at_bounds("from held import Self", ["held"], f">={older_python}")
    assert fired(report, "error") == {"requirement-too-loose"}
    assert "held 1.0" in said(report, "requirement-too-loose")


def test_a_python_that_a_requirement_rules_out_is_blamed(older_python):
    release("modern", "1.0", metadata=f"Requires-Python: {THIS_PYTHON}\n")
    assert "cannot be installed" in said(at_bounds("", ["modern"], f">={older_python}"), "python-floor")


def test_a_python_that_cannot_be_had_is_not_a_pass():
    assert "admits Python 3.1," in blocked(at_bounds("", python=">=3.1"))


def test_a_failing_first_import_blames_no_bound():
    assert fired(at_bounds("raise RuntimeError", ["helper"]), "error") == {"import-failed"}


def test_static_bounds_says_that_it_imported_nothing():
    report = inspect(build_wheel(".", requires=["helper"]), bounds=True)
    assert report.verdict == "pass"
    assert [skip.flag for skip in report.skipped if skip.rule == "requirement-too-loose"] == ["--static"]
