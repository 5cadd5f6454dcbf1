"""A short run of `make chaos`."""

import pytest

from chaos.run import run


@pytest.mark.own_plane
def test_the_promises_hold_under_faults(lab):
    report = run(lab, seed=1, seconds=45)
    assert report["breaches"] == []
    assert report["prunes"] and report["plugin runs"] and report["hook runs"]
