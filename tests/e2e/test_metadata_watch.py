"""The live index asks for metadata alone until it needs a body, and knows the same either way."""

import pytest
from kube_client import connected_driver, write_kubeconfig  # noqa: F401 (the `driver` fixture)
from test_live import MANAGED_FIELDS, body, marks, roots, tracked, watch

from lab import in_parallel
from lab.interceptor import Interceptor

METADATA, WHOLE = "metadata", "whole"


@pytest.fixture
def proxy(lab, driver):
    """Notes the form of each read. `before(resource, verb, form)` may give a status to answer with, or "ignore"."""
    with Interceptor(lab, lambda *_: None) as server:

        class Handler(server.RequestHandlerClass):
            def do_GET(self):
                path, _, query = self.path.partition("?")
                resource, _, name = path.partition(f"/namespaces/{lab.dest}/")[2].partition("/")
                verb = "get" if name else "watch" if "watch=true" in query else "list"
                form = METADATA if "PartialObjectMetadata" in self.headers["Accept"] else WHOLE
                server.reads.append((resource, verb, form))
                answer = server.before(resource, verb, form)
                if answer == "ignore":
                    self.headers.replace_header("Accept", "application/json")
                elif answer:
                    self.send_response(answer)
                    self.end_headers()
                    return
                self.answer()

        server.RequestHandlerClass, server.reads, server.before = Handler, [], lambda *_: None
        server.reads_of = lambda resource: [read[1:] for read in server.reads if read[0] == resource]
        driver(
            "connect", kubeconfig=write_kubeconfig(lab.dir / "proxied", {"server": server.destination["server"]}, {})
        )
        driver("own", instances=["ours"])
        yield server


def test_bodies_are_asked_for_from_the_first_change_that_needs_one(lab, driver, proxy):
    for name in ("theirs", "gained", "removed"):
        lab.create("configmaps", tracked(lab, name, name, data={"n": "1"}))
    watch(lab, driver, namespaces=[lab.dest])
    lab.patch("configmaps", "theirs", {"metadata": {"annotations": marks(lab, "others")}})
    lab.delete("configmaps", "removed")
    driver.hear("orphan", "removed")
    assert [roots(driver, instance) for instance in ("theirs", "others", "removed")] == [[], ["theirs"], []]
    assert {read[0] for read in proxy.reads if read[0] and read[2] == WHOLE} == {"pods", "statefulsets"}

    driver("own", instances=["gained"])
    assert body(lab, driver, "gained")["data"] == {"n": "1"}
    lab.patch("configmaps", "gained", {"data": {"n": "2"}})
    assert driver.hear("root", "gained") == [["root", "gained", "gained"]]
    assert body(lab, driver, "gained")["data"] == {"n": "2"}
    assert proxy.reads_of("configmaps") == [("list", METADATA), ("watch", METADATA), ("get", WHOLE), ("watch", WHOLE)]


def test_a_list_that_starts_again_forgets_what_went_meanwhile(lab, driver, proxy):
    lab.create("configmaps", tracked(lab, "a-removed", "theirs"))
    lab.create("configmaps", tracked(lab, "b", "ours", data={"n": "1"}))

    def remove(*read):
        if read == ("configmaps", "list", WHOLE):
            lab.delete("configmaps", "a-removed")

    proxy.before = remove
    watch(lab, driver, namespaces=[lab.dest])
    assert (roots(driver, "theirs"), driver("stats")["bodies"]) == ([], 1)
    assert body(lab, driver, "b")["data"] == {"n": "1"}


def test_only_the_page_that_needs_a_body_is_read_again(lab, driver, proxy):
    in_parallel(
        lambda n: lab.create("configmaps", tracked(lab, f"c{n:03}", "ours" if n == 505 else "theirs")), range(510)
    )
    watch(lab, driver, namespaces=[lab.dest])
    assert (len(roots(driver, "theirs")), roots(driver, "ours"), driver("stats")["bodies"]) == (509, ["c505"], 1)
    assert [form for verb, form in proxy.reads_of("configmaps") if verb == "list"] == [METADATA, METADATA, WHOLE]


@pytest.mark.parametrize("when", ["listed", "watched"])
def test_another_shards_token_secret_is_never_taken_for_a_root(lab, driver, when):
    account = lab.create("serviceaccounts", {"metadata": {"name": "robot"}})["metadata"]
    if when == "watched":
        watch(lab, driver, namespaces=[lab.dest])
    for name, kind in {"a-token": "kubernetes.io/service-account-token", "b-opaque": "Opaque"}.items():
        secret = tracked(lab, name, "theirs", type=kind)
        secret["metadata"]["annotations"] |= {f"kubernetes.io/service-account.{k}": account[k] for k in ("name", "uid")}
        lab.create("secrets", secret)
    watch(lab, driver, namespaces=[lab.dest])
    assert lab.wait("the Secrets", lambda: roots(driver, "theirs")) == ["b-opaque"]


def test_servers_that_cannot_send_metadata_alone(lab, driver, proxy):
    answers = {
        "configmaps": {"list": 406, "watch": 406},
        "secrets": {"watch": 500},
        "serviceaccounts": {"list": "ignore", "watch": "ignore"},
        "limitranges": {"watch": 200},  # which ends at once
    }
    proxy.before = lambda resource, verb, form: form == METADATA and answers.get(resource, {}).get(verb)
    watch(lab, driver, namespaces=[lab.dest])
    assert not driver.failure("complete")
    for resource in answers:
        made = lab.api.create(f"/api/v1/namespaces/{lab.dest}/{resource}", tracked(lab, resource, "ours"))
        driver.hear("root", resource, "ours")
        assert body(lab, driver, resource, made["kind"], flags=MANAGED_FIELDS) == made


def test_no_event_is_lost_when_watches_that_share_a_connection_switch_at_once(lab, driver):
    driver("own", instances=["ours"])
    watch(lab, driver, namespaces=[lab.dest])
    resources = ["configmaps", "secrets", "serviceaccounts", "limitranges", "resourcequotas"]

    def create(resource):
        for n, instance in enumerate(["theirs", "theirs", "theirs" if resource == "secrets" else "ours"]):
            made = tracked(lab, f"{resource}-{n}", instance)
            made["metadata"]["annotations"]["padding"] = "x" * 40000
            lab.api.create(f"/api/v1/namespaces/{lab.dest}/{resource}", made)

    driver.process.freeze()
    in_parallel(create, resources)
    driver.process.thaw()
    # Sooner than a silent connection is probed.
    lab.wait("every event", lambda: (len(roots(driver, "theirs")), len(roots(driver, "ours"))) == (11, 4), 25)
    assert driver("stats")["bodies"] == 4


def test_pods_are_read_in_batches_and_none_is_left_behind(lab, driver):
    driver("own", instances=["ours"])
    watch(lab, driver, namespaces=[lab.dest])

    def create(n):
        made = tracked(lab, f"pod-{n}", "ours", spec={"containers": [{"name": "main", "image": "example.invalid/a"}]})
        made["metadata"]["annotations"]["padding"] = "x" * (n % 4 * 30000)
        made["metadata"]["labels"] = {"lab/bystander": "yes"}
        lab.create("pods", made)

    for burst in range(1, 4):
        in_parallel(create, range((burst - 1) * 20, burst * 20))
        # Sooner than a silent connection is probed.
        lab.wait("every Pod", lambda count=burst * 20: len(roots(driver, "ours")) == count, 25)
