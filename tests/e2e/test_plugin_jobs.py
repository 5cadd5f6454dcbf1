"""Plugin instances as Jobs: the real API server, admission and Job controller, and a kubelet that executes Pods."""

import json
import random
import signal
import socket
import ssl
import struct
import time

import pytest
import yaml

from lab import FLOTILLA, ROOT, config_map, dig, flotilla_binary, free_port, in_parallel, wait_for
from lab.cmp import PRINT_CONFIG_MAP, Journal, PluginClient, is_alive, touch_memory
from lab.grpc import call as grpc_call
from lab.kubelet_exec import ExecutingKubelet, PodRun, container_status

JOB = {"image": "plugin.example/subst:1", "podLabels": {"lab/bystander": "yes"}}


class Jobs:
    """A namespace at the restricted Pod Security level, in which Flotilla has the shipped Roles and nothing else."""

    def __init__(self, lab):
        self.lab, self.ns = lab, lab.dest
        lab.patch("namespaces", self.ns, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})
        self.env = lab.env_for(token=lab.service_account("argocd-repo-server"))
        for path in sorted((ROOT / "deploy/job-runner").glob("*.yaml"), reverse=True):
            for item in yaml.safe_load_all(path.read_text().replace("namespace: argocd", f"namespace: {lab.ns}")):
                lab.create(f"{item['kind'].lower()}s", item)
        self.kubelet = ExecutingKubelet(lab, self.ns)
        self.journal = Journal(lab.dir)
        self.source = lab.dir / "web"
        self.source.mkdir()
        (self.source / "a.yaml").write_text(config_map("a", colour="red"))

    def arguments(self, spec, *flags):
        spec = {"generate": {"command": ["cat", "a.yaml"]}} | spec | {"job": JOB | spec.get("job", {})}
        path = self.lab.plugin_dir("subst", spec) / "plugin.yaml"
        return ["plugin", "run", path, self.source, "--job-namespace", self.ns, "-o", "json", *flags]

    def run(self, spec, *flags):
        return json.loads(self.lab.flotilla(*self.arguments(spec, *flags), env=self.env).stdout)

    def fail(self, spec, *flags):
        done = self.lab.flotilla(*self.arguments(spec, *flags), env=self.env, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        self.wait_removed()
        return done.stderr

    def start(self, spec, *flags):
        process = self.lab.start("run", [flotilla_binary(), *self.arguments(spec, *flags)], self.env)
        process.under_test = True
        return process

    def replica(self, name, spec, *flags):
        sockets = self.lab.dir / name
        sockets.mkdir(exist_ok=True)
        (sockets / "p.sock").unlink(missing_ok=True)
        env = self.env | {"ARGOCD_PLUGINSOCKFILEPATH": str(sockets)}
        flags = ["--config-dir-path", self.lab.plugin_dir("p", spec), "--job-namespace", self.ns, *flags]
        process = self.lab.role(FLOTILLA, "cmp-server", *flags, name=name, env=env)
        process.wait_until((sockets / "p.sock").exists)
        return process, PluginClient(sockets / "p.sock")

    def pod(self, index=0):
        return wait_for("a Pod", lambda: self.kubelet.runs[index:])[0]

    def wait_removed(self):
        wait_for("no Job", lambda: not self.lab.items("jobs"))


@pytest.fixture
def jobs(lab):
    jobs = Jobs(lab)
    yield jobs
    jobs.journal.release()
    jobs.kubelet.close()


def shell(script, **spec):
    return {"generate": {"command": ["sh", "-ec", script]}} | spec


def containers(pod_spec):
    return pod_spec["initContainers"] + pod_spec["containers"]


def test_the_request_equals_the_limit(jobs, lab):
    manifests = jobs.run({"resources": {"memory_limit": "512Mi"}}, "--memory-limit", "100Mi", "--cpu-limit", "250m")
    assert [manifest["data"] for manifest in manifests] == [{"colour": "red"}]
    pod = jobs.pod().pod
    amounts = {"memory": "100Mi", "cpu": "250m"}
    assert [c["resources"] for c in containers(pod["spec"])] == [{"requests": amounts, "limits": amounts}] * 2
    assert pod["status"]["qosClass"] == "Guaranteed"
    assert pod["spec"]["automountServiceAccountToken"] is False
    wait_for("all removed", lambda: not any(lab.items(kind) for kind in ("jobs", "pods", "secrets")))


def test_what_the_run_sees_is_not_in_the_spec(jobs, lab):
    lab.create("configmaps", {"metadata": {"name": "extra"}, "data": {"file": "mounted"}})
    job = {
        "env": [{"name": "EXTRA", "value": "/extra/file"}],
        "volumes": [{"name": "extra", "configMap": {"name": "extra"}}],
        "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
        "imagePullSecrets": ["pull"],
        "serviceAccountName": "renderer",
        "nodeSelector": {"pool": "batch"},
        "tolerations": [{"key": "batch", "operator": "Exists"}],
    }
    script = 'echo "{kind: K, seen: $PARAM_WORD $(cat $EXTRA made) $FLOTILLA_MEMORY_LIMIT [$FLOTILLA_CALLBACK_TOKEN}"'
    spec = shell(script.replace("[", "token="), job=job, init={"command": ["sh", "-c", "echo ' init' > made"]})
    (manifest,) = jobs.run(spec, "--parameter", "word=hunter2", "--gpu-limit", 1, "--ephemeral-storage-limit", "1Gi")
    assert manifest["seen"] == f"hunter2 mounted init {512 << 20} token="
    pod = jobs.pod().pod
    assert "hunter2" not in json.dumps(pod)
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["nodeSelector"]) == ("renderer", {"pool": "batch"})
    assert pod["spec"]["imagePullSecrets"] == [{"name": "pull"}] and job["tolerations"][0] in pod["spec"]["tolerations"]
    amounts = {"memory": "512Mi", "nvidia.com/gpu": "1", "ephemeral-storage": "1Gi"}
    assert pod["spec"]["containers"][0]["resources"] == {"requests": amounts, "limits": amounts}


def test_a_large_source_and_result_need_no_more_memory(jobs):
    jobs.kubelet.binary = ROOT / "build/flotilla"  # a sanitizer would hold on to what the agent frees
    spec = shell("sleep 0.2; cat *.yaml")
    jobs.run(spec)
    (jobs.source / "blob").write_bytes(random.Random(1).randbytes(50 << 20))
    (jobs.source / "b.yaml").write_text(config_map("b", text="x" * (3 << 20)))
    assert len(jobs.run(spec)[1]["data"]["text"]) == 3 << 20
    assert jobs.pod(1).peak < jobs.pod(0).peak + (10 << 20)


def test_the_api_server_accepts_every_valid_quantity(jobs, lab):
    rng = random.Random(4)
    memories = ["100Mi", "0.5Gi", "1e9", "128974848", "0.1Gi", "129M", "1Mi", "+1.5G", "12E7", "1048576.5"]
    memories += [
        f"{rng.uniform(2, 900):.{rng.randrange(4)}f}{rng.choice(['Mi', 'Gi', 'M', 'G', 'e6'])}" for _ in range(30)
    ]
    cpus = ["250m", "1", "0.1", ".5", "1e-3", "2."] + [f"{rng.randrange(1, 64000)}m" for _ in range(34)]
    arguments = jobs.arguments({}, "--dry-run")

    def submit(limits):
        job = json.loads(lab.flotilla(*arguments, "--memory-limit", limits[0], "--cpu-limit", limits[1]).stdout)
        accepted = lab.api.create(lab.path("jobs") + "?dryRun=All&fieldValidation=Strict", job)
        pod = {"metadata": {"name": "p"}, "spec": accepted["spec"]["template"]["spec"]}
        assert lab.api.create(lab.path("pods") + "?dryRun=All", pod)["status"]["qosClass"] == "Guaranteed"
        assert all(c["resources"]["requests"] == c["resources"]["limits"] for c in containers(pod["spec"]))
        return pod["spec"]["containers"][0]["resources"]["limits"]

    stored = in_parallel(submit, zip(memories, cpus, strict=True), threads=2)
    assert [limits["memory"] for limits in stored[:5]] == ["100Mi", "512Mi", "1G", "123Mi", "107374183"]
    assert [limits["cpu"] for limits in stored[:6]] == ["250m", "1", "100m", "500m", "1m", "2"]


def test_bad_input_makes_no_job(jobs, lab):
    assert "above the plugin's max_memory_limit" in jobs.fail(
        {"resources": {"max_memory_limit": "1Gi"}}, "--memory-limit", "2Gi"
    )
    assert 'unknown field "spec.template.spec.tolerations[0].kee"' in jobs.fail(
        {"job": {"tolerations": [{"kee": "a"}]}}
    )
    assert "deploy/job-runner" in jobs.fail({}, "--job-namespace", lab.ns)
    assert not lab.writes()


@pytest.mark.parametrize(
    "spec, message",
    [
        (
            shell(touch_memory(300, 600)),
            "OOMKilled at its memory limit of 100Mi: raise the Application's plugin parameter memory_limit",
        ),
        (shell("echo slow >&2; sleep 600", resources={"timeout": "1s"}), "timed out after running for 1s"),
        (shell("echo no such value >&2; exit 3"), "failed exit status 3: no such value"),
        (shell("kill -9 $$"), "failed exit status 137"),
        (shell("echo words"), "is not manifests"),
        ({"job": {"volumes": [{"name": "v", "nfs": {"server": "s", "path": "/"}}]}}, "Pod Security level refuses"),
    ],
    ids=["memory", "timeout", "exit status", "signal", "output", "pod security"],
)
def test_a_failed_run_says_why(jobs, spec, message):
    assert message in jobs.fail(spec, "--memory-limit", "100Mi")
    assert len(jobs.kubelet.runs) <= 1


def waiting(field, name, reason):
    state = {"waiting": {"reason": reason, "message": "no such thing"}}
    return {field: [container_status({"name": name, "image": "i"}, state)]}


def never_started(message):
    state = {"terminated": {"exitCode": 128, "reason": "StartError", "message": message}}
    return {"initContainerStatuses": [container_status({"name": "agent", "image": "i"}, state)]}


UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes fit"}


@pytest.mark.parametrize(
    "status, fragments",
    [
        (
            waiting("containerStatuses", "plugin", "ErrImagePull"),
            [f"cannot pull the image {JOB['image']}", "job.image"],
        ),
        (waiting("initContainerStatuses", "agent", "ImagePullBackOff"), ["cannot pull", "--job-agent-image"]),
        (
            never_started("runc create failed: container init was OOM-killed (memory limit too low?): unknown"),
            ["too small to start a container", "raise the Application's plugin parameter memory_limit"],
        ),
        (never_started("exec: no such file"), ["--job-agent-image must be Flotilla's image"]),
        ({"conditions": [UNSCHEDULABLE]}, ["unschedulable: lower memory_limit", "0/3 nodes fit"]),
        ({"phase": "Failed", "reason": "DeadlineExceeded"}, ["passed its deadline", "resources.timeout"]),
        (
            {"phase": "Failed", "reason": "Evicted", "message": "Pod ephemeral local storage usage exceeds 1Gi"},
            ["raise ephemeral_storage_limit"],
        ),
        (
            {"phase": "Failed", "reason": "Evicted", "message": "low on memory"},
            ["gave up after 3 Jobs", "low on memory"],
        ),
    ],
    ids=["image", "agent image", "no memory", "no agent", "unschedulable", "deadline", "storage", "evicted every time"],
)
def test_a_pod_that_cannot_run_says_why(jobs, status, fragments):
    jobs.kubelet.handle = lambda run: run.report(status)
    error = jobs.fail({"job": {"schedulingTimeout": "300ms"}})
    assert all(fragment in error for fragment in fragments), error


def test_the_job_controllers_deadline_is_reported(jobs, lab):
    process = jobs.start(jobs.journal.plugin())
    wait_for("the run", jobs.journal.started)
    lab.patch("jobs", lab.items("jobs")[0]["metadata"]["name"], {"spec": {"activeDeadlineSeconds": 1}})
    assert process.wait() == 1 and "passed its deadline" in process.output()


@pytest.mark.parametrize("how", ["node pressure", "preemption"])
def test_a_disrupted_run_is_tried_again(jobs, lab, how):
    process = jobs.start(jobs.journal.plugin())
    wait_for("the run", jobs.journal.started)
    if how == "node pressure":
        jobs.pod().stop(signal.SIGKILL, reason="Evicted", message="The node was low on resource: memory")
    else:
        jobs.pod().report(
            {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}
        )
        lab.delete("pods", jobs.pod().name)
    wait_for("a second run", lambda: jobs.journal.started()[1:])
    jobs.journal.release()
    assert process.wait() == 0 and '"name": "web"' in process.output() and "evicted or preempted" in process.output()
    jobs.wait_removed()


def set_quota(lab, hard):
    lab.api.apply(
        lab.path("resourcequotas", "q"),
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}},
    )
    wait_for("the quota in force", lambda: dig(lab.get("resourcequotas", "q"), "status.hard") == hard)


@pytest.mark.parametrize("resource, full, enough", [("limits.memory", "64Mi", "1Gi"), ("count/jobs.batch", "0", "1")])
def test_a_full_quota_is_waited_for(jobs, lab, resource, full, enough):
    set_quota(lab, {resource: full})
    process = jobs.start({})
    process.wait_for_log("ResourceQuota")
    assert process.running() and not jobs.kubelet.runs
    set_quota(lab, {resource: enough})
    assert process.wait() == 0 and '"colour": "red"' in process.output()


def test_a_quota_that_wants_a_cpu_limit_says_so(jobs, lab):
    set_quota(lab, {"limits.cpu": "4"})
    error = jobs.fail({})
    assert "must specify limits.cpu" in error and "cpu_limit" in error


@pytest.mark.parametrize(
    "ranges, words",
    [
        ([{"min": {"memory": "150Mi"}}], "minimum memory usage per Container is 150Mi"),
        ([{"max": {"memory": "64Mi"}}], "maximum memory usage per Container is 64Mi"),
        ([{"default": {"cpu": "4"}}, {"type": "Pod", "max": {"cpu": "1"}}], "maximum cpu usage per Pod is 1"),
    ],
    ids=["minimum", "maximum", "defaults"],
)
def test_a_limit_range_that_conflicts_says_so(jobs, lab, ranges, words):
    limits = [{"type": "Container"} | item for item in ranges]
    lab.create("limitranges", {"metadata": {"name": "r"}, "spec": {"limits": limits}})
    error = jobs.fail({}, "--memory-limit", "100Mi")
    assert words in error and "LimitRange" in error and "memory_limit" in error


def test_a_default_request_above_the_limit_does_no_harm(jobs, lab):
    limits = [{"type": "Container", "defaultRequest": {"memory": "150Mi"}}]
    lab.create("limitranges", {"metadata": {"name": "r"}, "spec": {"limits": limits}})
    assert jobs.run({}, "--memory-limit", "100Mi")


class Agent:
    """Calls back as a Pod's agent does."""

    def __init__(self, port, token):
        tls = ssl.create_default_context()
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        self.link = tls.wrap_socket(socket.create_connection(("127.0.0.1", port), timeout=60))
        self.send({"token": token})
        with self.link.makefile("rb") as stream:
            self.answer = json.loads(stream.read(struct.unpack("!I", stream.read(4))[0]))

    def send(self, message):
        text = json.dumps(message).encode()
        self.link.sendall(struct.pack("!I", len(text)) + text)


def test_a_callback_needs_a_live_token_and_a_bounded_result(jobs, lab):
    jobs.kubelet.handle = lambda run: None
    port = free_port()
    _, client = jobs.replica("a", shell("true", job=JOB), "--job-callback-address", f"127.0.0.1:{port}")
    refused = {"error": "the token is wrong, used or expired"}

    def token_of(run):
        token = run.env(run.pod["spec"]["containers"][0])["FLOTILLA_CALLBACK_TOKEN"]
        assert token not in json.dumps(run.pod)
        return token

    call = client.generate("first")
    token = token_of(jobs.pod())
    assert Agent(port, token[::-1]).answer == Agent(port, "").answer == refused
    agent = Agent(port, token)
    assert agent.answer["order"]["env"]["ARGOCD_APP_NAME"] == "first"
    assert Agent(port, token).answer == refused
    agent.send({"report": {}, "size": 101 << 20})
    assert "its result of 101Mi is past the limit of 100Mi" in call.error()

    call = client.generate("second")
    token = token_of(jobs.pod(1))
    jobs.pod(1).report(waiting("containerStatuses", "plugin", "ErrImagePull"))
    assert "cannot pull" in call.error()
    assert Agent(port, token).answer == refused


def test_the_agent_trusts_only_its_runners_certificate(jobs):
    def with_another_fingerprint(run):
        run.pod["spec"]["containers"][0]["env"].append({"name": "FLOTILLA_CALLBACK_SHA256", "value": "0" * 64})
        run.execute()

    jobs.kubelet.handle = with_another_fingerprint
    assert "the certificate there is not that of the process" in jobs.fail({})


def test_cancelling_removes_the_job_and_ends_the_run(jobs, lab):
    process = jobs.start(jobs.journal.plugin())
    (pid,) = wait_for("the run", jobs.journal.pids)
    assert process.stop() == 1
    assert not lab.items("jobs") and not list((lab.dir / "tmp").iterdir())
    wait_for("the run ended", lambda: not is_alive(pid))


def test_a_restart_removes_the_dead_ones_jobs_and_no_others(jobs, lab):
    jobs.kubelet.handle = lambda run: None
    spec = shell(PRINT_CONFIG_MAP, job=JOB)
    (_, survivor), (doomed, client) = jobs.replica("survivor", spec), jobs.replica("doomed", spec)
    calls = [survivor.generate("kept"), client.generate("lost")]
    jobs.pod(1)
    doomed.kill()
    jobs.replica("doomed", spec)

    def applications():
        return [job["metadata"]["annotations"]["flotilla.io/application"] for job in lab.items("jobs")]

    wait_for("the orphan removed", lambda: applications() == ["kept"])
    in_parallel(PodRun.execute, [run for run in jobs.kubelet.runs if lab.get("secrets", run.name[:-6])])
    assert calls[0].manifests()


@pytest.mark.parametrize(
    "kind, fate", [({"job": JOB}, "killed"), ({}, "frozen")], ids=["jobs, killed", "local, frozen"]
)
def test_two_replicas_never_run_two_at_once(jobs, lab, kind, fate):
    journal = jobs.journal
    alone = f"exec 9>{lab.dir}/lock; flock -n 9 || touch {lab.dir}/overlap; {journal.hold}; sleep 0.2"
    spec = journal.plugin(alone, resources={"parallelism": 1}, **kind)
    (first, one), (second, other) = (jobs.replica(name, spec, "--lease-namespace", jobs.ns) for name in ("a", "b"))
    for n in range(4):
        journal.release(f"quick-{n}")
    assert all(call.manifests() for call in [(one, other)[n % 2].generate(f"quick-{n}") for n in range(4)])

    interrupted = one.generate("interrupted")
    wait_for("the run", lambda: "interrupted" in journal.started())
    journal.release("successor")
    successor = other.generate("successor")
    first.kill() if fate == "killed" else first.freeze()
    assert successor.manifests()
    first.thaw()
    assert interrupted.error()
    assert len(journal.started()) == 6 and not (lab.dir / "overlap").exists()
    assert "a Lease that another replica holds" in second.output()
    # Nothing of the dead replica's starts again, so the cluster itself must clear its Job away.
    jobs.wait_removed()


def test_a_job_has_the_git_history_and_is_traced(jobs, lab):
    repo = lab.repo()
    script = 'case $ARGOCD_APP_NAME in log) name=$(git log -1 --format=%s);; *) name=$(cat input);; esac; echo "{apiVersion: v1, kind: A, metadata: {name: $name}}"'  # noqa: E501
    lab.cmp_server(FLOTILLA, "p", shell(script, inputs="traced", job=JOB), "--job-namespace", jobs.ns, env=jobs.env)
    lab.repo_server(FLOTILLA)

    def render(app):
        source = {"repoURL": repo.url, "path": "app", "plugin": {"name": "p"}}
        request = {"repo": {"repo": repo.url}, "source": source, "appName": app, "noRevisionCache": True}
        return json.loads(grpc_call(lab, "GenerateManifest", request)["manifests"][0])["metadata"]["name"]

    repo.commit({"app/input": "one", "README": "1"}, "subject")
    assert (render("log"), render("read"), len(jobs.kubelet.runs)) == ("subject", "one", 2)
    repo.commit({"README": "2"})
    assert (render("read"), len(jobs.kubelet.runs)) == ("one", 2)
    repo.commit({"app/input": "two"})
    assert (render("read"), len(jobs.kubelet.runs)) == ("two", 3)


def test_a_pod_waits_for_a_node_by_default(jobs):
    def wait_for_the_autoscaler(run):
        run.report({"conditions": [UNSCHEDULABLE]})
        time.sleep(7)
        run.report({"conditions": [{"type": "PodScheduled", "status": "True", "reason": None}]})
        run.execute()

    jobs.kubelet.handle = wait_for_the_autoscaler
    assert jobs.run({})
