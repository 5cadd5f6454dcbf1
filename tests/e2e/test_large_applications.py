"""Applications at the size of what etcd stores."""

from lab import config_map

# Long names reach etcd's limit with few objects.
PREFIX = "n" * 240
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
    "chart/templates/all.yaml": "{{ range until (int .Values.count) }}\n---\n"
    + config_map(PREFIX + "-{{ . }}")
    + "{{ end }}",
}


def test_results_that_do_not_fit_are_dropped_and_objects_that_do_not_are_refused(lab):
    repo = lab.repo()
    lab.app("large", repo, "chart")
    revision = repo.commit(CHART | {"chart/values.yaml": "count: 2300"})
    lab.up("--app-resync", "0")
    lab.wait_settled("large", revision, timeout=120)
    assert lab.status("large", "operationState.phase") == "Succeeded"
    assert lab.status("large", "operationState.syncResult").keys() == {"revision", "source"}
    assert len(lab.api.names(lab.path("configmaps"))) >= 2300

    repo.commit({"chart/values.yaml": "count: 5000"})
    lab.refresh("large")
    lab.wait(
        "the refusal",
        lambda: "with its 5000 objects, is too large" in lab.conditions("large").get("ComparisonError", ""),
    )
    assert lab.status("large", "sync.status") == "Unknown"
    assert not lab.get("configmaps", f"{PREFIX}-2300")

    revision = repo.commit({"chart/values.yaml": "count: 2301"})
    lab.refresh("large")
    lab.wait_settled("large", revision, timeout=120)
    assert lab.conditions("large") == {}
