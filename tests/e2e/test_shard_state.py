"""Shards with damaged state, too few rights, rotating credentials and wrong flags."""

import json

import pytest

from lab.apiserver import make_certificate
from lab.fleet import SLOTS, Fleet, owners, placement_table, slots_of, wait_until_shared
from lab.util import replace_file

TABLE = "flotilla-placement"


def annotate(lab, lease, **annotations):
    named = {f"flotilla/{key}": value for key, value in annotations.items()}
    return lab.patch("leases", lease, {"metadata": {"annotations": named}})


def incidents(shards, kind):
    return sum(shard.metric("flotilla_shard_incidents_total", kind=kind) for shard in shards)


def test_a_damaged_or_deleted_table_or_lease_is_rebuilt(lab):
    fleet = Fleet(lab, 6)
    shards = [fleet.start(name, lease="3s") for name in "ab"]
    fleet.wait_settled()
    wait_until_shared(lab, *shards)

    annotate(lab, TABLE, table=json.dumps(placement_table(lab) | {"owners": "00" * SLOTS}))
    lab.wait("a rebuild", lambda: incidents(shards, "table_rebuilt") == 1)
    lab.delete("leases", TABLE)
    lab.wait("another", lambda: incidents(shards, "table_rebuilt") == 2)
    fleet.roll_out()
    fleet.wait_settled()

    lab.patch("leases", "flotilla-shard-a", {"metadata": {"annotations": None}, "spec": None})
    lab.wait("the Lease repaired", lambda: lab.get("leases", "flotilla-shard-a")["spec"].get("holderIdentity"))
    lab.delete("leases", "flotilla-shard-b")
    lab.wait("the loss noticed", lambda: incidents(shards, "lease_lost"))
    for names in wait_until_shared(lab, *shards).values():
        fleet.assert_heals(names[0])
    assert fleet.deleted == []


def test_a_table_of_a_newer_format_is_left_alone(lab):
    fleet = Fleet(lab, 1)
    running = fleet.start("running", lease="3s")
    fleet.wait_settled()
    newer = annotate(lab, TABLE, format="2", table="anything")
    late = fleet.start("late", lease="3s")
    for shard in (running, late):
        shard.wait_for_log("has a newer format than 1")
    fleet.tamper("app-0")
    lab.wait("no Lease left but the table", lambda: len(lab.items("leases")) == 1)
    refusal = lab.flotilla("shards", check=False)
    assert refusal.returncode == 1 and "newer format" in refusal.stderr
    assert running.stop() == late.stop() == 0
    assert lab.get("leases", TABLE) == newer
    assert not fleet.is_healed("app-0")


def test_a_shard_names_the_role_that_it_lacks_and_starts_once_it_has_it(lab):
    rbac = "rbac.authorization.k8s.io"
    groups = ["", "argoproj.io"]
    lab.create(
        "clusterroles",
        {
            "metadata": {"name": lab.unique("stock")},
            "rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}],
        },
    )
    shard = lab.up(env=lab.env_for(token=lab.service_account("limited", lab.unique("stock"))))
    shard.wait_for_log(f"needs the Role flotilla-leases in namespace {lab.ns}")

    verbs = ["get", "list", "watch", "create", "patch", "delete"]
    rule = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs}
    lab.create("roles", {"metadata": {"name": "flotilla-leases"}, "rules": [rule]}, lab.ns)
    binding = {
        "metadata": {"name": "flotilla-leases"},
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "flotilla-leases"},
        "subjects": [{"kind": "ServiceAccount", "name": "limited", "namespace": lab.ns}],
    }
    lab.create("rolebindings", binding, lab.ns)
    wait_until_shared(lab, shard)
    shard.stop()
    assert [lease["metadata"]["name"] for lease in lab.items("leases")] == [TABLE]


def test_the_token_and_the_ca_rotate_under_a_running_shard(lab):
    server = lab.second_apiserver()
    token, ca, key, certificate = (lab.dir / name for name in ("token", "ca.crt", "next.key", "next.crt"))
    token.write_text(lab.service_account("old", "cluster-admin"))
    ca.write_text(server.ca.read_text())
    kubeconfig = server.write_kubeconfig(lab.dir / "rotating", {"tokenFile": str(token)}, lab.ns, ca)
    complaints = []
    lab.follow(lab.path("applications"), lambda _, app: complaints.extend(app.get("status", {}).get("conditions", [])))
    fleet = Fleet(lab, 3)
    shard = fleet.start("a", env={"KUBECONFIG": str(kubeconfig)})
    fleet.wait_settled()

    replace_file(token, lab.service_account("new", "cluster-admin"))
    lab.delete("serviceaccounts", "old", lab.ns)
    lab.wait("the new token in use", lambda: any(e.user.endswith(":new") for e in lab.requests()))
    fleet.roll_out()
    fleet.wait_settled()

    make_certificate(key, certificate)
    replace_file(ca, ca.read_text() + certificate.read_text())
    server.use_certificate(key, certificate)
    fleet.roll_out()
    fleet.wait_settled()
    fleet.assert_heals("app-0")
    assert shard.running() and slots_of(shard) == SLOTS
    assert complaints == []


def test_the_shards_command_lists_live_shards_only(lab):
    assert owners(lab) == {}
    fleet = Fleet(lab, 2)
    shard = fleet.start("Node_1.example", lease="2s")
    assert wait_until_shared(lab, shard) == {"Node_1.example": fleet.names}
    shard.kill()
    lab.wait("the dead shard left out", lambda: owners(lab) == {})
    assert "Applications without a live shard: 2" in lab.flotilla("shards").stdout


@pytest.mark.parametrize(
    "flag, value, complaint",
    [
        ("--shard-name", "two words", "letters, digits"),
        ("--shard-name", "x" * 101, "1 to 100"),
        ("--lease-duration", "200ms", "must be from 1s"),
        ("--shard-by", "namespace", "application"),
    ],
)
def test_wrong_flags_are_refused_by_name(lab, flag, value, complaint):
    shard = lab.up(flag, value)
    assert shard.wait() == 2
    assert flag in shard.output() and complaint in shard.output()
