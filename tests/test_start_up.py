import sys

from helpers.running import succeed
from helpers.wheels import build_wheel

SLOW_TO_IMPORT = {"filelock", "packaging.metadata", "pefile", "requests", "tenacity", "trove_classifiers", "unearth"}
AUDIT = """
import sys
from wheelaudit.cli.main import main
assert main(["--static", "--output", "report.json", *sys.argv[1:]]) == 0
print(*sys.modules)
"""


def slow_modules_after(*arguments):
    return SLOW_TO_IMPORT.intersection(succeed(sys.executable, "-c", AUDIT, *arguments).stdout.split())


def test_a_static_audit_imports_a_slow_library_only_when_it_needs_it():
    wheel = build_wheel(".")
    assert slow_modules_after(wheel) == set()
    assert slow_modules_after(wheel, "--pypi") == {"packaging.metadata", "trove_classifiers"}
