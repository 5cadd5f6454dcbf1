"""A server-side apply is sent without validation, which must let no unknown field through."""

from lab import manifest


def test_a_server_side_apply_refuses_an_unknown_field(lab):
    repo = lab.repo()
    repo.commit({"app/a.json": manifest("v1", "ConfigMap", "a", datta={"colour": "red"})})
    lab.app("a", repo, "app", options=["ServerSideApply=true"])
    lab.up()
    lab.wait("a refusal", lambda: "datta" in lab.status("a", "operationState.message", ""))
    assert "not declared in schema" in lab.status("a", "operationState.message")
    assert lab.get("configmaps", "a") is None
