"""No value of a Secret reaches a status, an Event, a log, Redis or a diff, whatever the mistake in its manifest."""

import base64
import gzip
import json
import subprocess

from lab import FLOTILLA, dig, in_parallel, manifest, tool
from lab.sources import json_reply

VALUE = "canary0value"
ENCODED = base64.b64encode(VALUE.encode()).decode()
HEAD = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n"
MODES = {"client": [], "server": ["ServerSideApply=true"], "replace": ["Replace=true"]}


def redis_text(lab):
    def ask(*words):
        command = [tool("redis-cli"), "-p", str(lab.redis.port), "--raw", *words]
        return subprocess.run(command, capture_output=True, check=True, env={}).stdout.removesuffix(b"\n")

    values = [ask("get", key) for key in ask("keys", "app|*").decode().split()]
    return b"".join(gzip.decompress(value) if value[:2] == b"\x1f\x8b" else value for value in values).decode()


def assert_nothing_leaked(lab, diffs=()):
    """diffs names the Applications that have a Secret to show."""
    lab.wait("Events", lambda: lab.items("events", lab.ns))
    lab.wait("entries in Redis", lambda: redis_text(lab).count('"targetState"') >= len(diffs))
    places = {
        "status": json.dumps([app.get("status") for app in lab.items("applications")]),
        "events": json.dumps(lab.items("events", lab.ns)),
        "log": "".join(process.output() for process in lab.processes if process.under_test),
        "redis": redis_text(lab),
        "diff": "".join(lab.flotilla("diff", name, check=False).stdout for name in diffs),
    }
    assert not diffs or "++++++++" in places["diff"]
    for place, text in places.items():
        for form in (VALUE, ENCODED):
            at = text.lower().find(form.lower())
            assert at < 0, f"{place}: {text[max(at - 200, 0) : at + 50]}"


def start(lab):
    lab.repo_server(FLOTILLA)
    lab.controller(FLOTILLA, redis=True)


def sync_message(lab, name, options):
    lab.sync(name, syncOptions=options)

    def outcome():
        app = lab.get("applications", name)
        return "operation" not in app and dig(app, "status.operationState")

    return lab.wait(f"{name} to finish its sync", outcome)["message"]


def test_a_refusal_names_the_key_and_the_fault(lab, authority, serve):
    def review(request):
        asked = json.loads(request.body)["request"]
        quoted = f"token must not be {VALUE.upper()}, nor {json.dumps([asked['object'], asked['oldObject']])}"
        response = {"uid": asked["uid"], "allowed": False, "status": {"message": quoted}}
        return json_reply({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    hook = {
        "name": "judge.lab.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "objectSelector": {"matchLabels": {"judge": lab.ns}},
        "clientConfig": {
            "url": serve(review, authority).url,
            "caBundle": base64.b64encode((authority.dir / "ca.crt").read_bytes()).decode(),
        },
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]}],
    }
    mistakes = [
        ({"stringData": {"token": VALUE, "port": 5432}}, 'the value of "port" must be a string; put it in quotes'),
        ({"stringData": {"login": {"token": VALUE}}}, 'the value of "login" must be a string, not a map'),
        ({"stringData": [VALUE]}, "stringData must be a map"),
        ({"stringData": {f"token:{VALUE}": None}}, "stringData has a key that is not made of letters"),
        ({"data": {"token": f"{VALUE}!"}}, 'the value of "token" is not base64'),
        ({"type": "kubernetes.io/tls", "stringData": {"tls.key": VALUE}}, "data[tls.crt]: Required value"),
        (
            {"metadata": {"labels": {"judge": lab.ns}}, "stringData": {"token": VALUE}},
            'admission webhook "judge.lab.test" denied the request, naming the key "token"',
        ),
    ]
    webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    lab.api.create(webhooks, {"metadata": {"name": lab.ns}, "webhooks": [hook]})
    try:
        repo = lab.repo()
        repo.commit({f"{mode}/s.json": manifest("v1", "Secret", mode, stringData={"old": VALUE}) for mode in MODES})
        for mode, options in MODES.items():
            lab.app(mode, repo, mode, automated=False, options=options)
        diffed = {"annotations": {"argocd.argoproj.io/compare-options": "ServerSideDiff=true"}}
        lab.app("diffed", repo, "client", automated=False, metadata=diffed)
        start(lab)
        in_parallel(lambda mode: sync_message(lab, mode, MODES[mode]), MODES)
        for fields, expected in mistakes:
            repo.commit({f"{mode}/s.json": manifest("v1", "Secret", mode, **fields) for mode in MODES})
            for message in in_parallel(lambda mode: sync_message(lab, mode, MODES[mode]), MODES):
                assert expected in message
            lab.refresh("diffed")
            lab.wait(
                "the same from a dry run", lambda e=expected: e in lab.conditions("diffed").get("ComparisonError", "")
            )
            assert_nothing_leaked(lab, ["client"])
    finally:
        lab.api.delete(f"{webhooks}/{lab.ns}")


def test_a_mistyped_secret_is_masked_all_the_same(lab):
    def secret(name, /, **fields):
        return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}} | fields

    def listed(*items):
        return {"apiVersion": "v1", "kind": "List", "metadata": {"name": "list"}, "items": items}

    objects = [
        secret("kind", kind="secret", data={"token": ENCODED}),
        secret("typo", kind="Secert", data={"token": ENCODED}),
        secret("type", kind="Opaque", data={"token": ENCODED}),
        secret("group", apiVersion="core/v1", data={"token": ENCODED}),
        secret("pasted", kind="ConfigMap", stringData={"token": VALUE}),
        secret("field", stringdata={"token": VALUE}),
        secret("spec", spec={"data": {"token": ENCODED}}),
        secret("outdented", stringData=None, token=VALUE),
        secret("", metadata={"name": "indented", "stringData": {"token": VALUE}}),
        listed(secret("item", data={"token": ENCODED}), listed(secret("nested", data={"token": ENCODED}))),
    ]
    repo = lab.repo()
    repo.commit({f"{index}/s.json": json.dumps(item) for index, item in enumerate(objects)})
    names = [f"a{index}" for index in range(len(objects))]
    for index, name in enumerate(names):
        lab.app(name, repo, str(index), automated=False)
    start(lab)
    in_parallel(lambda name: sync_message(lab, name, []), names)
    assert_nothing_leaked(lab, names)


def test_no_parser_or_tool_quotes_a_manifest(lab):
    head = HEAD.format(name="s")
    texts = {
        "alias": f"{head}stringData:\n  token: *{VALUE}\n",
        "braces": f"{head}stringData:\n  token: {{{{{VALUE}}}}}\n",
        "tag": f"{head}stringData:\n  token: !!int {VALUE}\n",
    }
    chart = {"Chart.yaml": "apiVersion: v2\nname: c\nversion: 0.1.0\n"}
    kustomized = {"kustomization.yaml": "resources: [s.yaml]\n"}
    sources = {}
    for mistake, text in texts.items():
        sources[f"plain-{mistake}"] = {"s.yaml": text}
        sources[f"helm-{mistake}"] = chart | {"templates/s.yaml": '{{ .Files.Get "s" }}', "s": text}
        sources[f"kustomize-{mistake}"] = kustomized | {"s.yaml": text}
    sources |= {
        "json": {"s.json": f'{{"kind": "Secret", "stringData": {{"token": {VALUE}"}}}}'},
        "number-key": kustomized | {"s.yaml": f"{head}stringData: {{1: {VALUE}}}\n"},
        "literal": {"kustomization.yaml": f"secretGenerator: [{{name: s, literals: [a={VALUE}, {VALUE}]}}]\n"},
        "patch": {"kustomization.yaml": f"patches:\n- patch: |\n    stringData: {{token: {VALUE}}}\n"},
        "tpl": chart | {"templates/s.yaml": "{{ tpl .Values.token . }}", "values.yaml": f'token: "{VALUE} {{{{ x"'},
    }
    repo = lab.repo()
    repo.commit({f"{name}/{path}": text for name, files in sources.items() for path, text in files.items()})
    for name in sources:
        lab.app(name, repo, name, automated=False)
    start(lab)
    for name in sources:
        lab.wait(f"{name} to fail", lambda name=name: "ComparisonError" in lab.conditions(name))
    assert "templates/s.yaml" in lab.conditions("helm-alias")["ComparisonError"]
    assert_nothing_leaked(lab)
