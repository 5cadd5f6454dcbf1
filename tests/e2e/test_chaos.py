"""A short run of `make chaos`, and proof that its checks can fail."""

from types import SimpleNamespace

import pytest

from chaos import promises
from chaos.promises import Outage, PluginEvent
from chaos.run import run


@pytest.mark.own_plane
def test_the_promises_hold_under_faults(lab):
    report = run(lab, seed=1, seconds=45)
    assert report["breaches"] == []
    assert report["prunes"] and report["plugin runs"] and report["hook runs"]


def started(time, slot="1"):
    return PluginEvent(time, "start", "app@input", slot)


def write(time, name, verb="patch", resource="configmaps", shard="a"):
    return SimpleNamespace(time=time, name=name, verb=verb, resource=resource, shard=shard)


def turns(*times):
    return [write(time, "app", resource="applications", shard="ab"[n % 2]) for n, time in enumerate(times)]


def pruned_at(time):
    return promises.no_blind_prune([write(time, "x", "delete")], SimpleNamespace(dropped_at={"x": 5}))


def ran_twice_around(fault):
    return promises.patient([started(1), started(9)], [Outage(fault, 2, 3)], [])


@pytest.mark.parametrize(
    ("kept", "broken"),
    [
        (promises.bounded([started(1)]), promises.bounded([started(1, "none")])),
        (promises.patient([started(1)], [], []), promises.patient([started(1, "twin")], [], [])),
        tuple(promises.patient([started(n) for n in range(1, runs + 1)], [], [(1.5, "app")]) for runs in (2, 3)),
        (ran_twice_around("kill repo-server"), ran_twice_around("kill shard-0")),
        (promises.one_writer(turns(0, 5, 10, 15)), promises.one_writer(turns(0, 5, 5.1, 5.2))),
        (pruned_at(6), pruned_at(4)),
        (promises.quiet([write(1, "still-0", "create")]), promises.quiet([write(1, "still-0")])),
        (
            promises.hooks_run_once(SimpleNamespace(hook_runs=["a", "b"])),
            promises.hooks_run_once(SimpleNamespace(hook_runs=["a", "a"])),
        ),
        (promises.flat({"a MiB": 10}, {"a MiB": 12}), promises.flat({"a MiB": 10}, {"a MiB": 20})),
    ],
)
def test_each_check_tells_a_breach_from_a_promise_kept(kept, broken):
    assert (len(list(kept)), len(list(broken))) == (0, 1)
