"""A generated value changes only with the inputs of its render, or at a hard refresh."""

import base64
import json
import shutil

import pytest

from lab import ARGOCD, FLOTILLA, config_map, dig

CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    "chart/values.yaml": "host: one\n",
    "chart/templates/secret.yaml": """
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  url: "postgres://app:{{ randAlphaNum 16 }}@{{ .Values.host }}"
  made: "{{ now | unixEpoch }}"
""",
}


def value(lab, name, key):
    return base64.b64decode(lab.get("secrets", name)["data"][key]).decode()


def refresh(lab, name, kind="normal"):
    """Until it has been answered, and what it started has ended."""
    lab.refresh(name, kind)

    def answered():
        app = lab.get("applications", name)
        return not dig(app, "metadata.annotations") and "operation" not in app and lab.settled(name)

    lab.wait(f"a {kind} refresh of {name}", answered)


def secret_writes(lab):
    return [event for event in lab.writes() if event.resource == "secrets"]


@pytest.mark.parametrize("options", [[], ["ServerSideApply=true"]])
def test_a_lost_cache_and_a_restart_change_no_password(lab, options):
    repo = lab.repo()
    repo.commit(CHART)
    lab.app("db", repo, "chart", options=options)
    shard = lab.up("--lease-duration", "2s")
    lab.wait_settled("db")
    first = value(lab, "db", "url")
    fields = ["Secret db: stringData.made", "Secret db: stringData.url"]
    lab.wait(
        "explain",
        lambda: json.loads(lab.flotilla("explain", "db", "-o", "json").stdout).get("generatedFields") == fields,
    )

    shard.stop()
    shutil.rmtree(lab.dir / "cache-up")
    revision = repo.commit({"README": "unrelated"})
    lab.up("--lease-duration", "2s")
    lab.wait_settled("db", revision)
    assert len(secret_writes(lab)) == 1
    lab.patch("secrets", "db", {"stringData": {"url": "edited"}})
    lab.wait("a self-heal to the kept value", lambda: value(lab, "db", "url") == first)

    revision = repo.commit({"chart/values.yaml": "host: two\n"})
    refresh(lab, "db")
    lab.wait_settled("db", revision)
    second = value(lab, "db", "url")
    assert second.endswith("@two")
    lab.refresh("db", "hard")
    lab.wait("a new password", lambda: value(lab, "db", "url") != second)


def test_a_takeover_and_argocds_repo_server_change_no_password(lab):
    repo = lab.repo()
    repo.commit(CHART)
    lab.app("db", repo, "chart")
    lab.repo_server(ARGOCD)
    argocd = lab.controller(ARGOCD)
    lab.wait_settled("db", timeout=180)
    argocd.kill()
    first = value(lab, "db", "url")
    lab.controller(FLOTILLA)
    for number in range(2):
        revision = repo.commit({"README": str(number)})
        lab.refresh("db")
        lab.wait_settled("db", revision)
        assert value(lab, "db", "url") == first


def test_a_value_that_changed_outside_git_arrives_and_the_generated_one_stays(lab):
    vault = lab.dir / "vault"
    vault.write_text("one")
    secret = '{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},"stringData":{"vault":"%s","random":"%s"}}'
    script = f"printf '{secret}' $(cat {vault}) $(date +%N)"
    plugin = lab.plugin_dir("vault", {"generate": {"command": ["sh", "-c", script]}})
    repo = lab.repo()
    repo.commit({"app/README": ""})
    lab.app("s", repo, "app", source={"plugin": {"name": "vault"}})
    lab.up("--plugin-dir", plugin, "--repo-cache-expiration", "2s", "--app-resync", "2s", "--app-resync-jitter", "0")
    lab.wait_settled("s")
    generated = value(lab, "s", "random")
    for text in ("two", "three"):
        vault.write_text(text)
        lab.wait(f"the vault's {text}", lambda text=text: value(lab, "s", "vault") == text)
        assert value(lab, "s", "random") == generated


def test_a_retry_applies_what_a_hard_refresh_rendered(lab):
    vault = lab.dir / "vault"
    vault.write_text(config_map("c", {"not valid": "x"}))
    plugin = lab.plugin_dir("vault", {"generate": {"command": ["cat", str(vault)]}})
    repo = lab.repo()
    repo.commit({"app/README": ""})
    lab.app("c", repo, "app", source={"plugin": {"name": "vault"}})
    retry = {"limit": 100, "backoff": {"duration": "1s", "factor": 1}}
    lab.patch("applications", "c", {"spec": {"syncPolicy": {"retry": retry}}})
    lab.up("--plugin-dir", plugin)
    lab.wait("a retry", lambda: lab.status("c", "operationState.retryCount"))
    vault.write_text(config_map("c"))
    lab.refresh("c", "hard")
    lab.wait_settled("c")
    assert len(lab.status("c", "history")) == 1
    assert lab.status("c", "operationState.retryCount") < 100


def test_a_sync_by_hand_keeps_the_values_that_no_diff_shows(lab):
    repo = lab.repo()
    hook = CHART["chart/templates/secret.yaml"].replace(
        "name: db", "name: hook, annotations: {helm.sh/hook: pre-install}"
    )
    repo.commit(CHART | {"chart/templates/hook.yaml": hook})
    lab.app("db", repo, "chart")
    lab.patch("applications", "db", {"spec": {"ignoreDifferences": [{"kind": "Secret", "jsonPointers": ["/data"]}]}})
    shard = lab.up()
    lab.wait_settled("db")
    first = [value(lab, name, "url") for name in ("db", "hook")]
    shard.stop()
    shutil.rmtree(lab.dir / "cache-up")
    lab.patch("applications", "db", {"spec": {"source": {"targetRevision": "HEAD"}}})
    lab.up()
    refresh(lab, "db")
    lab.patch("applications", "db", {"operation": {"sync": {}, "initiatedBy": {"username": "person"}}})
    lab.wait("the second sync", lambda: len(lab.status("db", "history")) == 2)
    assert [value(lab, name, "url") for name in ("db", "hook")] == first
