"""Our patches and verdicts on seeded random manifests, with kubectl and the API server as the reference."""

import copy
import json
import random

from lab import dig, flotilla_binary

STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
ROUNDS = 10


def some(rng, items):
    return rng.sample(items, rng.randint(0, len(items)))


def maybe(rng, **fields):
    return {key: value for key, value in fields.items() if rng.random() < 0.6}


def container(rng, name):
    return {"name": name, "image": rng.choice(["a:1", "a:2"])} | maybe(
        rng,
        args=some(rng, ["-x", "<&>", "é\u2028"]),
        env=[{"name": key, "value": rng.choice(["", "1", "2"])} for key in some(rng, ["A", "B", "C"])],
        ports=[{"containerPort": port} | maybe(rng, name=f"p{port}") for port in some(rng, [80, 443])],
        resources={
            "limits": maybe(rng, cpu=rng.choice([0.5, "0.1", 2, "1000m"]), memory=rng.choice(["1024Mi", "1e9"]))
        },
        tty=rng.choice([True, False]),
    )


def deployment(rng):
    sources = [{"emptyDir": {}}, {"configMap": {"name": "c"}}, {"secret": {"secretName": "s"}}]
    pod = {"containers": [container(rng, name) for name in rng.sample(["a", "b", "c"], rng.randint(1, 3))]} | maybe(
        rng,
        volumes=[{"name": name} | rng.choice(sources) for name in some(rng, ["v", "w"])],
        tolerations=[{"key": key, "operator": "Exists"} for key in some(rng, ["x", "y"])],
        automountServiceAccountToken=False,
    )
    labels = {"app": "a"}
    spec = {
        "paused": True,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return {
        "spec": spec
        | maybe(rng, replicas=rng.randint(0, 2))
        | {"strategy": {"type": rng.choice(["Recreate", "RollingUpdate"])}}
    }


def service(rng):
    ports = [{"name": f"p{port}", "port": port} | maybe(rng, targetPort=8080) for port in some(rng, [80, 81, 82])]
    return {"spec": {"clusterIP": "None", "ports": ports, "selector": {"c": "3"} | maybe(rng, a="1")}}


def budget(rng):
    return {
        "spec": {"minAvailable": rng.choice([1, "50%"]), "selector": {"matchLabels": {"c": "3"} | maybe(rng, a="1")}}
    }


def policy(rng):
    ports = [{"port": port} | maybe(rng, protocol="UDP") for port in some(rng, [53, 80])]
    return {"spec": {"podSelector": {}} | maybe(rng, ingress=[{"ports": ports}])}


def config_map(rng):
    return {"data": maybe(rng, a=rng.choice(["", "1"]), b="\x01\t\b\x7f")}


def project(rng):
    roles = [{"name": name} | maybe(rng, description="d") for name in some(rng, ["r", "s"])]
    return {"spec": maybe(rng, description=rng.choice("ab"), roles=roles, orphanedResources=maybe(rng, warn=True))}


INJECTED = {"spec": {"template": {"spec": {"containers": [{"name": "injected", "image": "i"}]}}}}
RETUNED = {"spec": {"replicas": 5, "template": {"spec": {"tolerations": [], "automountServiceAccountToken": None}}}}
KINDS = [
    ("apps/v1", "Deployment", "deployments", deployment, [INJECTED, RETUNED]),
    ("v1", "Service", "services", service, [{"spec": {"ports": [{"name": "other", "port": 9}]}}]),
    ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", budget, [{"spec": {"minAvailable": 3}}]),
    ("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", policy, [{"spec": {"ingress": [{}]}}]),
    ("v1", "ConfigMap", "configmaps", config_map, [{"data": {"a": None, "z": "1"}}]),
    ("argoproj.io/v1alpha1", "AppProject", "appprojects", project, [{"spec": {"description": "edited"}}]),
]


def prefix(api_version):
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


def content(item, *, annotations=True):
    item = copy.deepcopy(item)
    item.pop("status", None)
    # kubectl's place for another writer's item depends on the order in which the server deletes from the list.
    for path in ("spec.template.spec.containers", "spec.ports"):
        dig(item, path, []).sort(key=lambda entry: entry["name"] in ("injected", "other"))
    for field in ("resourceVersion", "generation", "managedFields"):
        item["metadata"].pop(field, None)
    if not annotations:
        del item["metadata"]["annotations"]
    return item


def as_go_writes(value):
    text = json.dumps(value, ensure_ascii=False)
    for character in "<>&\u2028":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text


def test_patches_and_verdicts_agree_with_kubectl(lab):
    rng = random.Random(11)
    documents, cases = {}, []
    for api_version, kind, resource, make, edits in KINDS:
        if api_version not in documents and kind != "AppProject":
            documents[api_version] = lab.dir / f"openapi-{len(documents)}.json"
            documents[api_version].write_text(json.dumps(lab.api.get(f"/openapi/v3{prefix(api_version)}")))
        for index in range(ROUNDS * (3 if kind == "Deployment" else 1)):
            versions = []
            for _ in range(2):
                metadata = {"name": f"o{index}", "namespace": lab.dest} | maybe(rng, labels=maybe(rng, a="1", b="2"))
                if kind == "ConfigMap":
                    metadata |= maybe(rng, finalizers=some(rng, ["lab.test/a", "lab.test/b", "lab.test/c"]))
                versions.append({"apiVersion": api_version, "kind": kind, "metadata": metadata} | make(rng))
            cases.append(
                {
                    "first": versions[0],
                    "target": versions[index % 2],
                    "edit": rng.choice([None, *edits]),
                    "path": f"{prefix(api_version)}/namespaces/{lab.dest}/{resource}/o{index}",
                    "openapi": str(documents.get(api_version, "")),
                }
            )

    def kubectl_apply(version, *flags):
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": [case[version] for case in cases]})
        return json.loads(lab.run("kubectl", "apply", "--validate=false", "-f-", "-ojson", *flags, stdin=items).stdout)[
            "items"
        ]

    try:
        kubectl_apply("first")
        for case in cases:
            media = STRATEGIC if case["openapi"] else "application/merge-patch+json"
            case["live"] = lab.api.call("PATCH", case["path"], case["edit"] or {}, media)
        driver = flotilla_binary().parent / "tests/drivers/patch_driver"
        answers = [json.loads(line) for line in lab.run(driver, stdin=json.dumps(cases)).stdout.split("\n")[:-1]]
        verdicts = set()
        for case, ours, theirs in zip(cases, answers, kubectl_apply("target", "--dry-run=server"), strict=True):
            result = lab.api.call("PATCH", case["path"] + "?dryRun=All", as_go_writes(ours["patch"] or []), JSON_PATCH)
            assert content(result) == content(theirs), json.dumps([case, ours])
            changed = content(theirs, annotations=False) != content(case["live"], annotations=False)
            assert ours["doubt"] or ours["modified"] == changed, json.dumps([case, ours])
            verdicts.add((ours["doubt"], changed))
        assert len(verdicts) == 4
    finally:
        for name in lab.api.names(lab.path("configmaps")):
            lab.patch("configmaps", name, {"metadata": {"finalizers": None}})
