import pytest

from node import needs
from node.release import Release
from node.site import Site


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(what): is skipped if node.needs finds this lacking")


def pytest_collection_modifyitems(items):
    lacking = needs.lacking()
    for item in items:
        for mark in item.iter_markers("needs"):
            if mark.args[0] in lacking:
                item.add_marker(pytest.mark.skip(reason=lacking[mark.args[0]]))


SITES = []


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed and SITES:
        report.sections.append(("the cluster", SITES[-1].describe()))


@pytest.fixture(scope="session")
def release():
    return Release()


@pytest.fixture(scope="session")
def new_site(tmp_path_factory):
    """The node has one installation at a time, so each call ends the one before."""

    def make(namespace):
        SITES.append(Site(namespace, tmp_path_factory.mktemp(namespace)))
        return SITES[-1]

    return make
