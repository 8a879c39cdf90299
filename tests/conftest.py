import os
import re
from pathlib import Path

import pytest
from postgres_server import running_server

# Before any fixture, and for every child process: the user's own file could name a model that costs money.
os.environ["MEMKNACK_SETTINGS"] = "none"
# The tests compare weights exactly, which needs a CPU's fp32. Set the variable to run them on a GPU all the same.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")

# The tests of the store, and of all that has SQL of its own. The rest would add minutes, and no new statement.
ON_BOTH = re.compile(
    r"""/memory/ | /episodes/ | /ui/ | audit/test_(erasure|past|receipts) | test_importing | test_writer
        | test_following | test_langgraph | coding/test_(sessions|commands) | proxy/test_(forget|outcomes)
        | a_store_that_is_locked""",
    re.VERBOSE,
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A test that lacks something must fail, or a broken install would pass."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL server that the tests share. One that uses it is marked `extras`."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in [name for name in os.environ if name.startswith("PG")]:  # they could lead to another server
            patch.delenv(variable)
        patch.setenv("PGPASSFILE", os.devnull + ".none")
        with running_server() as server:
            yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL, with its password, of a store that is yet to be made."""
    with postgres.store() as url:
        yield url


def pytest_addoption(parser):
    parser.addoption("--all-on-postgres", action="store_true", help="run every test that uses a store there too")


def pytest_generate_tests(metafunc):
    chosen = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "location" in metafunc.fixturenames and "location" not in chosen:
        kinds = ["sqlite", pytest.param("postgresql", marks=pytest.mark.extras)]
        is_due = metafunc.config.getoption("--all-on-postgres") or ON_BOTH.search(metafunc.definition.nodeid)
        on_both = is_due and not metafunc.definition.get_closest_marker("sqlite")
        metafunc.parametrize("location", kinds if on_both else kinds[:1], indirect=True)


@pytest.fixture
def location(request, tmp_path):
    """Where a store is yet to be made. A test that uses this can run on both kinds, unless marked `sqlite`."""
    return tmp_path / "store" / "notes.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def stored_bytes(request, location):
    """Reads every byte of the files in which that store's data lies."""
    if isinstance(location, Path):
        return lambda: b"".join(file.read_bytes() for file in location.parent.rglob("*") if file.is_file())
    return request.getfixturevalue("postgres").stored_bytes
