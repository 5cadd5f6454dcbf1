"""Connections to a host are bounded, and proxies and trust follow Go's rules."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from render_client import chart, start_fixture  # noqa: F401

from lab import FLOTILLA, wait_for
from lab.sources import LOGIN, Driver, SourceError, basic, git_backend, json_reply

INDEX = json_reply({"entries": {}})


class Hold:
    """A handler that keeps requests under /hang waiting until it is released."""

    def __init__(self, handle):
        self.handle, self.held, self.released = handle, [], threading.Event()

    def __call__(self, request):
        if request.path.startswith("/hang") and not self.released.is_set():
            self.held.append(request.path)
            self.released.wait(120)
        return self.handle(request)


@pytest.mark.parametrize("kind", ["git", "helm"])
def test_a_host_gets_a_bounded_number_of_connections_and_holds_up_no_other(workbench, serve, kind):
    workbench.repo("app").commit({})
    handle = (lambda request: INDEX) if kind == "helm" else git_backend(workbench)
    hold = Hold(lambda request: (404, {}, b""))
    busy, other = serve(hold), serve(handle)
    driver = Driver(workbench, {"ARGOCD_GIT_REQUEST_TIMEOUT": "1d"})
    with ThreadPoolExecutor(50) as pool:
        try:
            calls = [pool.submit(driver, "test", {"repo": f"{busy.url}/hang{n}", "type": kind}) for n in range(50)]
            wait_for("both groups to fill", lambda: len(hold.held) >= 40 and driver("counters")["pending"] == 50)
            assert driver("test", {"repo": f"{other.url}/app", "type": kind})
            assert len(hold.held) == 40
        finally:
            hold.released.set()
    assert all("not_found" in str(call.exception()) for call in calls)


def test_a_repository_that_hangs_leaves_its_host_to_the_others(driver, serve):
    hold = Hold(lambda request: INDEX)
    url = serve(hold).url
    with ThreadPoolExecutor(50) as pool:
        try:
            for n in range(50):
                pool.submit(driver, "test", {"repo": f"{url}/hang", "type": "helm", "username": str(n)})
            wait_for("all to ask", lambda: len(hold.held) >= 4 and driver("counters")["pending"] == 50)
            assert driver("test", {"repo": f"{url}/well", "type": "helm"})
            assert len(hold.held) == 4
        finally:
            hold.released.set()


@pytest.mark.parametrize("tool", ["helm", "kustomize"])
def test_a_tool_that_waits_for_a_host_holds_up_no_other_render(workbench, start, serve, tool):
    hold, repo, renderer = Hold(lambda request: (404, {}, b"")), workbench.repo(), start(parallelism=1)
    url = f"{serve(hold).url}/hang"
    for n in range(6):
        with_dependency = chart(f"stuck{n}", dependencies=[{"name": "lib", "version": "1.0.0", "repository": url}])
        with_base = {f"stuck{n}/kustomization.yaml": f"resources: ['{url}//base{n}?ref=main']"}
        repo.commit(chart("well") | (with_dependency if tool == "helm" else with_base))
    try:
        calls = [renderer.send(repo, f"stuck{n}") for n in range(6)]
        wait_for("four downloads", lambda: len(hold.held) >= 4)
        renderer.render(repo, "well")
        assert len(hold.held) == 4
    finally:
        hold.released.set()
    assert all("error" in renderer.receive(call) for call in calls)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_roots_come_from_gos_variables(workbench, authority, serve, variable):
    workbench.repo("app").commit({})
    roots = workbench.dir / "roots"
    roots.mkdir()
    (roots / "corp").write_text("Our CA\n" + (authority.dir / "ca.crt").read_text())
    (roots / "notes.txt").write_text("not a certificate")
    value = f"{roots}/corp" if variable == "SSL_CERT_FILE" else f"{roots}/absent:{roots}"
    without, trusting = Driver(workbench), Driver(workbench, {variable: value})
    for kind, handle in (("git", git_backend(workbench)), ("helm", lambda request: INDEX)):
        repository = {"repo": f"{serve(handle, authority).url}/app", "type": kind}
        assert trusting("test", repository)
        with pytest.raises(SourceError, match="certificate"):
            without("test", repository)


@pytest.mark.parametrize("kind", ["git", "helm"])
def test_the_environments_proxy(workbench, serve, kind):
    """libcurl resolves *.localhost to loopback by itself, and Go does not exempt such names."""
    proxy, origin = serve(lambda request: (404, {}, b"")), serve(lambda request: (404, {}, b""))
    port = origin.host.partition(":")[2]
    driver = Driver(workbench, {"HTTP_PROXY": proxy.host, "NO_PROXY": f"*.direct.localhost, exact.localhost:{port}"})
    for host, reached in [
        ("charts.localhost", proxy),
        ("a.direct.localhost", origin),
        ("exact.localhost", origin),
        ("127.0.0.1", origin),
    ]:
        proxy.requests.clear()
        origin.requests.clear()
        with pytest.raises(SourceError, match="not_found"):
            driver("test", {"repo": f"http://{host}:{port}/x", "type": kind})
        assert [server for server in (proxy, origin) if server.requests] == [reached], host


def test_each_redirect_chooses_its_own_proxy_and_keeps_the_password_at_home(workbench, authority, serve):
    authority.trust()
    proxy = serve(lambda request: INDEX)
    hops = {"/a/index.yaml": "../b/index.yaml", "/b/index.yaml": "http://cdn.localhost:1/index.yaml"}
    home = serve(lambda request: (302, {"Location": hops.get(request.path, request.path)}, b"moved"))
    driver = Driver(workbench, {"HTTP_PROXY": proxy.url})
    assert driver("test", {"repo": f"{home.url}/a", "type": "helm"} | LOGIN)
    assert [request.authorization for request in home.requests + proxy.requests] == [basic(), basic(), ""]
    with pytest.raises(SourceError, match="more than 10 redirects"):
        driver("test", {"repo": f"{home.url}/loop", "type": "helm"})
    with pytest.raises(SourceError, match="redirected from HTTPS"):
        driver("test", {"repo": f"{serve(home.handle, authority).url}/b", "type": "helm"})


def test_durations_in_the_environment_may_be_days(workbench):
    names = ("ARGOCD_REPO_CACHE_EXPIRATION", "ARGOCD_EXEC_TIMEOUT", "ARGOCD_GIT_REQUEST_TIMEOUT")
    assert "malformed" not in workbench.repo_server(FLOTILLA, env=dict.fromkeys(names, "1d")).output()
