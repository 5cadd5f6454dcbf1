"""Shards join, leave, crash and freeze. The audit log is the witness of who wrote what.

No test measures time. A shard whose Lease lasts ten minutes shows that something happened without its expiry.
"""

import random
import time

import pytest

from lab import config_map
from lab.fleet import SLOTS, Fleet, owners, placement_table, slots_of, wait_until_shared

SHORT, ENDLESS = "4s", "10m"


def wait_for_renewals(lab, shard, count):
    start = time.time()
    lab.wait(
        f"{count} renewals by {shard.name}",
        lambda: (
            sum(e.shard == shard.name and e.resource == "leases" and e.is_write for e in lab.requests(start)) >= count
        ),
    )


def test_a_new_shard_takes_its_share_and_each_application_has_one_writer(lab):
    fleet = Fleet(lab, 18)
    a, b = fleet.start("a"), fleet.start("b")
    wait_until_shared(lab, a, b)
    fleet.wait_settled()
    before = wait_until_shared(lab, a, b)
    assert sorted(before["a"] + before["b"]) == sorted(fleet.names)

    start = time.time()
    c = fleet.start("c")
    while not slots_of(c):
        fleet.roll_out()
        time.sleep(0.2)
    after = wait_until_shared(lab, a, b, c)
    fleet.roll_out()
    fleet.wait_settled()

    assert all(4 <= len(names) <= 8 for names in after.values())
    assert set(after["a"]) <= set(before["a"]) and set(after["b"]) <= set(before["b"])
    for old in "ab":
        for name in before[old]:
            assert fleet.writers(name, start) in ([[old, "c"], ["c"]] if name in after["c"] else [[old]]), name
    assert c.metric("flotilla_shard_handovers_total", direction="gained") == slots_of(c)
    assert all(name in lab.flotilla("shards", "-o", "wide").stdout for name in fleet.names)


def test_a_steady_fleet_writes_nothing_but_renewals(lab):
    fleet = Fleet(lab, 6)
    a, b = fleet.start("a", lease=SHORT), fleet.start("b", lease=SHORT)
    fleet.wait_settled()
    wait_until_shared(lab, a, b)
    wait_for_renewals(lab, a, 6)
    start = time.time()
    wait_for_renewals(lab, a, 6)
    writes = {(e.shard, e.verb, e.name) for e in lab.requests(start) if e.is_write}
    assert writes == {("a", "patch", "flotilla-shard-a"), ("b", "patch", "flotilla-shard-b")}


def test_sigterm_hands_over_without_waiting_for_the_lease(lab):
    fleet = Fleet(lab, 6)
    a, b = fleet.start("a", lease=ENDLESS), fleet.start("b", lease=ENDLESS)
    fleet.wait_settled()
    theirs = wait_until_shared(lab, a, b)["a"]
    assert a.stop() == 0
    assert lab.get("leases", "flotilla-shard-a") is None
    fleet.assert_heals(theirs[0])
    assert list(owners(lab)) == ["b"]


def test_a_killed_shard_is_replaced_once_its_lease_expires_and_holds_up_no_other(lab):
    fleet = Fleet(lab, 9)
    survivor, brief = fleet.start("a", lease=SHORT), fleet.start("b", lease=SHORT)
    lasting = fleet.start("c", lease=ENDLESS)
    fleet.wait_settled()
    before = wait_until_shared(lab, survivor, brief, lasting)

    lasting.kill()
    fleet.tamper(before["c"][0])
    fleet.assert_heals(before["a"][0])

    brief.kill()
    for name in before["b"]:
        fleet.tamper(name)
    lab.wait("b evicted", lambda: len(placement_table(lab)["shards"]) == 2)
    inherited = set(owners(lab)["a"]) & set(before["b"])
    assert inherited
    lab.wait("b's Applications healed", lambda: all(map(fleet.is_healed, inherited)))
    assert not fleet.is_healed(before["c"][0])
    assert survivor.metric("flotilla_shard_incidents_total", kind="peer_expired") == 1


def test_two_processes_of_one_name_never_both_act(lab):
    fleet = Fleet(lab, 2)
    first = fleet.start("a", lease=SHORT)
    fleet.wait_settled()
    twin = fleet.start(
        "a",
        "--cache-dir",
        lab.dir / "twin",
        lease=SHORT,
        env=lab.env_for(token=lab.service_account("twin", "cluster-admin")),
    )
    twin.wait_for_log("give each its own --shard-name")
    fleet.roll_out()
    fleet.wait_settled()
    wait_for_renewals(lab, first, 6)
    assert [e for e in lab.requests() if e.is_write and e.ok and e.user.endswith(":twin")] == []

    first.kill()
    fleet.assert_heals("app-0")
    assert slots_of(twin) == SLOTS


def test_a_restarted_shard_waits_for_its_old_lease_only_while_the_old_process_may_be_alive(lab):
    fleet = Fleet(lab, 2)
    shard = fleet.start("a", lease="10m")
    fleet.wait_settled()
    shard.kill()
    shard.start()
    fleet.assert_heals("app-0")

    shard.freeze()
    twin = fleet.start("a", "--cache-dir", lab.dir / "twin", lease="10m")
    twin.wait_for_log("an earlier process holds this shard's name")
    time.sleep(2)
    assert slots_of(twin) == 0


def test_by_project_no_project_is_split_and_a_shard_in_another_mode_stands_by(lab):
    fleet = Fleet(lab, 18, projects=6)
    shards = [fleet.start(name, "--shard-by", "project") for name in "abc"]
    fleet.wait_settled()
    owned = wait_until_shared(lab, *shards)
    assert all(owned.values())
    assert sum(len({fleet.projects[name] for name in names}) for names in owned.values()) == 6

    odd = fleet.start("odd", "--shard-by", "cluster")
    odd.wait_for_log("the other shards use --shard-by project, not cluster")
    start = time.time()
    fleet.roll_out()
    fleet.wait_settled()
    for shard, names in owned.items():
        assert all(fleet.writers(name, start) == [shard] for name in names)

    for shard in shards:
        shard.stop()
    fleet.assert_heals("app-0")
    assert sorted(owners(lab)["odd"]) == sorted(fleet.names)


def test_a_shard_frozen_past_its_lease_overwrites_nothing_and_rejoins(lab):
    fleet = Fleet(lab, 16)
    frozen, other = fleet.start("frozen", lease=SHORT), fleet.start("other", lease=SHORT)
    fleet.wait_settled()
    theirs = wait_until_shared(lab, frozen, other)["frozen"]

    fleet.revision = fleet.repo.commit({f"{n}/config.yaml": config_map(n, release="stale") for n in fleet.names})
    fleet.refresh(theirs)
    lab.wait("the rollout under way", lambda: "stale" in fleet.live.values())
    frozen.freeze()
    fleet.roll_out()
    fleet.wait_settled()
    versions = {c["metadata"]["name"]: c["metadata"]["resourceVersion"] for c in lab.items("configmaps")}

    thawed = time.time()
    frozen.thaw()
    wait_until_shared(lab, frozen, other)
    fleet.wait_settled()
    assert {c["metadata"]["name"]: c["metadata"]["resourceVersion"] for c in lab.items("configmaps")} == versions
    own = [e for e in lab.requests(thawed) if e.shard == "frozen" and e.is_write and e.ok and e.resource != "events"]
    first = next(e for e in own if e.name != "flotilla-placement")
    assert (first.verb, first.resource) == ("create", "leases")
    fleet.assert_heals(owners(lab)["frozen"][0])


@pytest.mark.parametrize("seed", [1])
def test_the_fleet_converges_under_kills_freezes_and_joins_during_commits(lab, seed):
    chance = random.Random(seed)
    fleet = Fleet(lab, 12)
    homes = {f"nomad-{n}": fleet.names[n] for n in range(3)}
    fleet.commit({f"{home}/{name}.yaml": config_map(name) for name, home in homes.items()})
    shards = {name: fleet.start(name, lease="3s") for name in "abc"}
    fleet.wait_settled()

    for round_number in range(10):
        nomad = chance.choice(sorted(homes))
        old, homes[nomad] = homes[nomad], chance.choice(fleet.names)
        fleet.roll_out({f"{old}/{nomad}.yaml": None} | {f"{homes[nomad]}/{nomad}.yaml": config_map(nomad)})
        time.sleep(chance.uniform(0, 0.3))
        name = chance.choice(sorted(shards))
        fault = chance.choice(["kill", "restart", "freeze", "stop"])
        if fault == "freeze":
            shards[name].freeze()
        else:
            (shards[name].stop if fault == "stop" else shards[name].kill)()
            del shards[name]
            name = name if fault == "restart" else f"new-{round_number}"
            shards[name] = fleet.start(name, lease="3s")
        time.sleep(chance.uniform(0, 4.5 if fault == "freeze" else 1.5))
        shards[name].thaw()

    fleet.wait_settled(180)
    wait_until_shared(lab, *shards.values())
    assert fleet.deleted == []
    for nomad, home in homes.items():
        tracking = lab.get("configmaps", nomad)["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"]
        assert tracking.startswith(f"{home}:")
