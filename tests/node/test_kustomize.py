"""The release's install.yaml, which is the Kustomize install with the image named by its digest."""

import pytest

from lab import ApiError
from lab.api import resource_path
from node import sources
from node.images import PAUSE


@pytest.fixture(scope="module")
def site(new_site, release):
    site = new_site("flotilla")
    site.kubectl("apply", "-f", release.manifests)
    sources.publish(site)
    site.wait_rolled_out()
    return site


def test_the_pods_run_the_released_image_under_the_restricted_policy(site, release):
    running = [c["imageID"] for pod in site.pods() for c in pod["status"]["containerStatuses"]]
    assert running == [f"{release.repository}@{release.digest}"] * 3
    unconfined = {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": PAUSE}]}}
    with pytest.raises(ApiError, match="violates PodSecurity"):
        site.api.create(resource_path("pods", site.namespace), unconfined)


@pytest.mark.parametrize("kind", sources.KINDS)
def test_a_source_syncs(site, kind):
    sources.assert_syncs(site, kind)


def test_the_images_health_scripts_run(site):
    sources.assert_health_scripts_run(site)


def test_nothing_restarted_or_was_refused(site):
    assert site.restarts() == 0
    assert site.refusals() == []
