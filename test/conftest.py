"""Fixtures and markers for every pytest test."""

import os
import sys

import pytest

from support import BUILD, ENGINES, LONG_CHECKS, SHARED

os.environ.setdefault("MIL_CACHE_DIR", str(BUILD / "test" / "cache"))
os.environ["MIL_VERIFY_JIT"] = "1"
sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture(params=ENGINES)
def engine(request):
    """Runs the test once on each engine."""
    return request.param


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not (SHARED / "models").is_dir():
        pytest.skip("needs ../shared")


def pytest_collection_modifyitems(config, items):
    if not LONG_CHECKS:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [i for i in items if not i.get_closest_marker("long")]
