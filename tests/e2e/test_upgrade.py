"""The last release and this build, side by side as shards. FLOTILLA_RELEASED names a binary of that release."""

import os

import pytest

from lab import FLOTILLA, config_map, job
from lab.fleet import Fleet, wait_until_shared

RELEASED = os.environ.get("FLOTILLA_RELEASED", "")
HOOK = {"argocd.argoproj.io/hook": "PreSync"}


@pytest.mark.skipif(not RELEASED, reason="FLOTILLA_RELEASED names no binary of the last release")
@pytest.mark.parametrize("leaver", ["old", "new"])
def test_each_finishes_the_others_operations(lab, leaver):
    fleet = Fleet(lab, 6)
    fleet.commit({f"{name}/dropped.yaml": config_map(f"{name}-dropped") for name in fleet.names}, refresh=False)
    engines = {"old": RELEASED, "new": FLOTILLA}
    shards = {name: fleet.start(name, "--sync-wave-delay", 0, lease="4s", engine=engines[name]) for name in engines}
    assert all(wait_until_shared(lab, *shards.values()).values())
    fleet.wait_settled()

    hooks = {f"{name}/hook.yaml": job(f"{name}-hook", HOOK, fate="wait") for name in fleet.names}
    fleet.roll_out(hooks | {f"{name}/dropped.yaml": None for name in fleet.names})
    lab.wait("every hook running", lambda: len(lab.items("pods")) == len(fleet.names))
    shards.pop(leaver).kill()
    wait_until_shared(lab, *shards.values())
    for pod in lab.items("pods"):
        lab.patch("pods", pod["metadata"]["name"], {"metadata": {"annotations": {"lab/pod": "ok"}}})
    fleet.wait_settled()
    lab.wait("the prunes", lambda: sorted(fleet.deleted) == [f"{name}-dropped" for name in fleet.names])
    hook_runs = [event.name for event in lab.writes() if event.verb == "create" and event.resource == "jobs"]
    assert sorted(hook_runs) == [f"{name}-hook" for name in fleet.names]
