"""`flotilla up` while clusters, credentials and APIs change under it."""

import base64
import json

import pytest

from lab import config_map
from lab.apiserver import make_certificate
from lab.relay import Relay
from lab.util import replace_file


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def colour(lab, name, namespace=None):
    return (lab.get("configmaps", name, namespace) or {}).get("data", {}).get("colour")


def wait_healed(lab, name, namespace=None):
    lab.patch("configmaps", name, {"data": {"colour": "drifted"}}, namespace)
    lab.wait(f"{name} healed", lambda: colour(lab, name, namespace) == "red")


def test_a_restart_with_a_new_token_and_authority_loses_nothing(lab):
    """The restarted server has no history, so each watch is answered with 410."""
    server = lab.second_apiserver()
    (lab.dir / "token").write_text(lab.service_account("first", "cluster-admin"))
    (lab.dir / "ca.crt").write_text(server.ca.read_text())
    config = server.write_kubeconfig(lab.dir / "rotating", {"tokenFile": "token"}, lab.ns, lab.dir / "ca.crt")
    repo = lab.repo()
    repo.commit({f"app/{name}.yaml": config_map(name, colour="red") for name in ("edited", "deleted", "kept")})
    lab.app("a", repo, "app")
    shard = lab.up(env={"KUBECONFIG": str(config)})
    lab.wait_settled("a")

    replace_file(lab.dir / "token", lab.token)
    lab.delete("serviceaccounts", "first", lab.ns)
    wait_healed(lab, "edited")
    assert lab.conditions("a") == {}

    kept = lab.get("configmaps", "kept")
    server.kill()
    lab.patch("configmaps", "edited", {"data": {"colour": "drifted"}})
    lab.delete("configmaps", "deleted")
    make_certificate(lab.dir / "new.key", lab.dir / "new.crt")
    replace_file(lab.dir / "ca.crt", (lab.dir / "new.crt").read_text())
    server.use_certificate(lab.dir / "new.key", lab.dir / "new.crt")
    lab.wait("both healed", lambda: colour(lab, "edited") == colour(lab, "deleted") == "red")
    lab.wait("no condition", lambda: lab.settled("a") and not lab.conditions("a"))
    assert lab.get("configmaps", "kept") == kept
    shard.stop()


def test_a_fleet_goes_on_when_one_of_two_servers_stops(lab):
    """With a prefix of its own in etcd, the second server is another cluster, though one with no garbage collector."""
    make_certificate(lab.dir / "client.key", lab.dir / "client.crt")
    flags = [f"--client-ca-file={lab.dir}/client.crt", f"--etcd-prefix=/{lab.unique('remote')}"]
    remote = lab.second_apiserver(*flags)
    remote.api.create(lab.path("namespaces"), {"metadata": {"name": lab.dest}})
    role = {"kind": "ClusterRole", "name": "cluster-admin"}
    binding = {"metadata": {"name": "lab"}, "roleRef": role, "subjects": [{"kind": "User", "name": "lab"}]}
    remote.api.create(lab.path("rolebindings"), binding)
    tls = {"caData": remote.ca, "certData": lab.dir / "client.crt", "keyData": lab.dir / "client.key"}
    config = {"tlsClientConfig": {field: encoded(path) for field, path in tls.items()}}
    repo = lab.repo()
    first = repo.commit({f"{side}/a.yaml": config_map(f"{side}-a", colour="red") for side in ("near", "far")})
    elsewhere = lab.repo("elsewhere")
    elsewhere.commit({"outside/a.yaml": config_map("outside")})
    options = ["PrunePropagationPolicy=background"]
    lab.app("near", repo, "near")
    lab.app("far", repo, "far", options=options, destination={"name": "remote", "namespace": lab.dest})
    lab.app("outside", elsewhere, "outside", destination={"name": "remote", "namespace": lab.ns})
    lab.up()
    lab.wait("an unknown cluster", lambda: "remote" in lab.conditions("far").get("InvalidSpecError", ""))

    def names(server):
        return server.api.names(lab.path("configmaps"))

    cluster = {"name": "remote", "server": remote.url, "namespaces": lab.dest, "config": json.dumps(config)}
    lab.secret("remote", cluster, "cluster")
    for name in ("near", "far"):
        lab.wait_settled(name, first)
    assert (names(lab), names(remote)) == (["near-a"], ["far-a"])
    lab.wait("a refusal", lambda: "is not managed" in lab.conditions("outside").get("ComparisonError", ""))
    remote.api.delete(lab.path("configmaps", "far-a"))
    lab.wait("far-a healed", lambda: names(remote) == ["far-a"])

    remote.kill()
    second = repo.commit({f"{side}/a.yaml": config_map(f"{side}-b", colour="red") for side in ("near", "far")})
    lab.refresh("far")
    lab.refresh("near")
    lab.wait_settled("near", second)
    lab.wait("an unreachable cluster", lambda: remote.url in lab.conditions("far").get("ComparisonError", ""))
    wait_healed(lab, "near-b")

    remote.start(*flags)
    lab.wait_settled("far", second, 180)
    assert (names(lab), names(remote)) == (["near-b"], ["far-b"])


def test_a_refresh_request_sits_out_a_short_outage_and_reports_a_long_one(lab):
    server, repo = lab.plane.apiserver, lab.repo()
    repo.commit({"app/a.yaml": config_map("a", colour="red")})
    complaints = []
    with Relay(server.port) as relay:
        url = f"https://127.0.0.1:{relay.port}"
        config = {"tlsClientConfig": {"caData": encoded(server.ca)}, "bearerToken": lab.token}
        lab.secret("remote", {"server": url, "namespaces": lab.dest, "config": json.dumps(config)}, "cluster")
        lab.app("a", repo, "app", destination={"server": url, "namespace": lab.dest})
        shard = lab.up()
        lab.wait_settled("a")
        lab.follow(lab.path("applications"), lambda _, app: complaints.extend(app["status"].get("conditions", [])))

        def refresh_in_an_outage():
            noticed = shard.output().count("is unreachable")
            relay.refusing = True
            relay.cut()
            lab.wait("the outage noticed", lambda: shard.output().count("is unreachable") > noticed)
            lab.refresh("a")

        revision = repo.commit({"app/a.yaml": config_map("a", colour="blue")})
        refresh_in_an_outage()
        relay.refusing = False
        lab.wait_settled("a", revision)
        assert complaints == []

        refresh_in_an_outage()
        lab.wait("an unreachable cluster", lambda: url in lab.conditions("a").get("ComparisonError", ""))
        assert "argocd.argoproj.io/refresh" not in lab.apps["a"]["metadata"].get("annotations", {})


def test_a_cluster_secret_with_aws_credentials_and_a_proxy_is_followed_as_it_changes(lab):
    login = lab.dir / "bin/argocd-k8s-auth"
    login.parent.mkdir(exist_ok=True)
    credential = json.dumps({"kind": "ExecCredential", "status": {"token": lab.token}})
    login.write_text(f"#!/bin/sh\necho \"$@\" > {lab.dir}/login-arguments\necho '{credential}'\n")
    login.chmod(0o755)
    server, repo = lab.plane.apiserver, lab.repo()
    repo.commit({"app/a.yaml": config_map("a", colour="red")})
    config = {"tlsClientConfig": {"caData": encoded(server.ca)}, "bearerToken": "expired"}
    lab.secret("remote", {"server": server.url, "namespaces": lab.dest, "config": json.dumps(config)}, "cluster")
    lab.app("a", repo, "app", destination={"server": server.url, "namespace": lab.dest})
    shard = lab.up(env={"PATH": f"{login.parent}:{lab.env['PATH']}"})
    lab.wait("a rejected token", lambda: "Unauthorized" in lab.conditions("a").get("ComparisonError", ""))

    with Relay(server.port, proxy=True) as proxy:
        config |= {"awsAuthConfig": {"clusterName": "c", "roleARN": "r"}, "proxyUrl": f"http://127.0.0.1:{proxy.port}"}
        lab.patch("secrets", "remote", {"stringData": {"config": json.dumps(config)}}, lab.ns)
        lab.wait_settled("a")
        assert proxy.tunnels
        assert (lab.dir / "login-arguments").read_text() == "aws --cluster-name c --role-arn r\n"
        lab.delete("secrets", "remote", lab.ns)
        lab.wait("a removed cluster", lambda: "not found" in lab.conditions("a").get("InvalidSpecError", ""))
    assert colour(lab, "a") == "red"
    assert lab.token not in shard.output()


@pytest.mark.own_plane
def test_a_broken_api_service_delays_a_prune_and_nothing_else(lab):
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a", colour="red"), "app/old.yaml": config_map("old", colour="red")})
    services = "/apis/apiregistration.k8s.io/v1/apiservices"
    spec = {"group": "broken.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= {"service": {"namespace": lab.dest, "name": "absent"}, "insecureSkipTLSVerify": True}
    lab.api.create(services, {"metadata": {"name": "v1.broken.test"}, "spec": spec})
    try:
        lab.app("a", repo, "app")
        shard = lab.up()
        shard.wait_for_log("broken.test/v1 is unavailable")
        lab.wait_settled("a")
        revision = repo.commit({"app/old.yaml": None})
        lab.refresh("a")
        lab.wait_settled("a", revision)
        assert (colour(lab, "a"), colour(lab, "old")) == ("red", None)
    finally:
        lab.api.delete(f"{services}/v1.broken.test")
