"""Fixtures: `lab` (an installation on the run's control plane) and `workbench` (no cluster). See tests/lab."""

import os
import signal
import threading
from pathlib import Path

import pytest

from lab import SHARED, Lab, Plane, Workbench
from lab.site import Site
from lab.sources import Authority, Driver, WebServer

HELD_PLANE = os.environ.get("FLOTILLA_TEST_PLANE")
FAILED = pytest.StashKey[bool]()


def pytest_configure():
    # Now and then xdist runs a worker off the main thread, where no handler can be set.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_runtest_setup(item):
    if HELD_PLANE and item.get_closest_marker("own_plane"):
        pytest.skip("disturbs the control plane, and FLOTILLA_TEST_PLANE names one that others may use")
    if item.get_closest_marker("shared") and not SHARED.is_dir():
        pytest.skip(f"needs {SHARED}")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    if (yield).get_result().failed:
        item.stash[FAILED] = True


def lend(workbench, request):
    """Lend it to a test, then fail the test for any crash or sanitizer report, and show the logs of a failure."""
    yield workbench
    try:
        faults = workbench.stop_processes()
        if faults or request.node.stash.get(FAILED, False):
            for name, text in workbench.logs().items():
                if text and name not in ("git", "redis"):
                    print(f"--- {name} ---\n{text}")
    finally:
        workbench.close()
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.fixture(scope="session")
def plane():
    with Plane(Path(HELD_PLANE), attach=True) if HELD_PLANE else Plane() as running:
        yield running


@pytest.fixture
def lab(plane, request):
    yield from lend(Lab(plane), request)
    # A test that failed while the API server was down must not take the later ones with it.
    if plane.apiserver.process and not plane.apiserver.process.running():
        plane.apiserver.start()


@pytest.fixture
def other_lab(plane, request):
    """A second installation, to run the other engine beside the first."""
    yield from lend(Lab(plane), request)


@pytest.fixture
def workbench(request):
    yield from lend(Workbench(), request)


@pytest.fixture
def driver(workbench):
    """src/repo on its own: see lab/sources.py."""
    return Driver(workbench)


@pytest.fixture
def authority(workbench):
    return Authority(workbench)


@pytest.fixture
def serve():
    """Starts a WebServer that ends with the test."""
    servers = []
    yield lambda *args, **options: servers.append(WebServer(*args, **options)) or servers[-1]
    for server in servers:
        server.close()


@pytest.fixture
def site(plane, request):
    """An empty cluster, to install into: see lab/site.py."""
    yield from lend(Site(plane), request)
