"""Tools and downloads that a test needs. Under WHEELAUDIT_TEST_STRICT a skip is a failure."""

import os
import shutil

import pytest


def skip(reason):
    if os.environ.get("WHEELAUDIT_TEST_STRICT"):
        pytest.fail(f"would have skipped: {reason}")
    pytest.skip(reason)


def tool(name):
    return shutil.which(name) or skip(f"{name} is not on PATH")
