"""Several sources, chart repositories, and the details that argocd-server shows."""

import pytest
from helm_versions import helm_fixture  # noqa: F401
from render_client import chart, names_of, start_fixture, values_of  # noqa: F401

from lab import FLOTILLA, config_map, deployment
from lab.grpc import GrpcError, call
from lab.sources import IMAGE_LAYER, LOGIN, PASSWORD, UNAUTHORIZED, USER, Registry, basic, tarball


@pytest.fixture
def package(workbench, start):
    """The chart lib 1.0.0, packed."""
    (workbench.dir / "served").mkdir()
    path = workbench.dir / "served/lib-1.0.0.tgz"
    path.write_bytes(tarball(chart("lib", "lib", values="from: chart")))
    return path


@pytest.fixture
def charts(workbench, package, serve, authority):
    """The URL of a private Helm repository, with a private CA, that has the package."""
    workbench.run("helm", "repo", "index", package.parent)
    authority.trust()

    def handle(request):
        allowed = request.authorization == basic()
        return (200, {}, (package.parent / request.path.lstrip("/")).read_bytes()) if allowed else UNAUTHORIZED

    return serve(handle, authority).url


def test_a_chart_takes_values_from_a_referenced_repository(workbench, start, charts):
    values, renderer = workbench.repo(), start()
    values.commit({"prod/values.yaml": "from: git"})
    refs = {"ref_sources": {"$v": {"repo": {"repo": values.url}, "targetRevision": "main"}}}

    def render(value_file="$v/prod/values.yaml"):
        source = {"repoURL": charts, "chart": "lib", "targetRevision": "1.x", "helm": {"valueFiles": [value_file]}}
        request = {"repo": {"repo": charts, "type": "helm"} | LOGIN, "source": source, "app_name": "shop"}
        return renderer.receive(renderer.send_raw(request | refs))

    first = render()
    assert (first["revision"], values_of(first["objects"])) == ("1.0.0", {"from": "git"})
    revision = values.commit({"README.md": ""})
    assert render()["cached"]
    only_ref = renderer.render(values, "", {"ref": "v"}, **refs)
    assert (only_ref["revision"], only_ref["type"], only_ref["objects"]) == (revision, "", [])
    values.commit({"prod/values.yaml": "from: later"})
    assert values_of(render()["objects"]) == {"from": "later"}
    assert 'referenced "$w", but no source' in render("$w/prod/values.yaml")["error"]
    assert "outside the repository root" in render("$v/../src/values.yaml")["error"]


def test_one_repository_is_read_at_two_revisions(workbench, start):
    repo, renderer = workbench.repo(), start()
    old = repo.commit(chart("app") | {"v.yaml": "v: 1"})
    repo.commit({"v.yaml": "v: 2"})

    def render(revision):
        refs = {"$v": {"repo": {"repo": repo.url}, "targetRevision": revision}}
        return renderer.ask(repo, "app", {"helm": {"valueFiles": ["$v/v.yaml"]}}, ref_sources=refs)

    assert values_of(render("main")["objects"]) == {"v": 2}
    assert values_of(render(old)["objects"]) == {"v": 1}


def test_private_dependencies_serve_only_callers_with_credentials(workbench, helm, start, charts):
    repo, renderer = workbench.repo(), start()
    repo.commit(
        chart("pinned", dependencies=[{"name": "lib", "version": "1.0.0", "repository": charts}])
        | chart("floating", dependencies=[{"name": "lib", "version": "1.x", "repository": "@mine"}])
    )
    by_template = {"helm_repo_creds": [{"url": charts} | LOGIN]}
    by_name = {"repos": [{"repo": charts, "name": "mine"} | LOGIN]}
    answer = renderer.render(repo, "pinned", **by_template)
    assert names_of(answer["objects"]) == ["pinned-lib", "pinned-echo"]
    assert LOGIN["password"] not in str(answer["commands"])
    assert "error building helm chart dependencies" in renderer.ask(repo, "pinned")["error"]
    assert "error" in renderer.ask(repo, "pinned", helm_repo_creds=[{"url": charts[:-1]} | LOGIN])
    renderer.render(repo, "floating", **by_name)
    repo.commit({"README.md": ""})
    assert renderer.render(repo, "pinned", **by_template)["cached"]
    assert not renderer.render(repo, "floating", **by_name)["cached"]


def test_a_registry_serves_dependencies_and_sources(workbench, helm, start, package):
    registry, repo, renderer = Registry(workbench), workbench.repo(), start()
    url, login = f"oci://{registry.host}/team", LOGIN | {"insecureOCIForceHttp": True}
    workbench.run("helm", "push", package, url, "--plain-http", "--username", USER, "--password", PASSWORD)
    repo.commit(chart("app", dependencies=[{"name": "lib", "version": "1.0.0", "repository": url}]))
    known = [{"repo": registry.host, "enableOCI": True} | login]
    assert names_of(renderer.render(repo, "app", repos=known)["objects"]) == ["app-lib", "app-echo"]

    digest = registry.push("team/plain", "v1", (IMAGE_LAYER, tarball({"prod/a.yaml": config_map("a")})))
    for name, path, revision, names in (("plain", "prod", "v1", ["a"]), ("lib", ".", "1.x", ["shop-lib"])):
        source = {"repoURL": f"{url}/{name}", "path": path, "targetRevision": revision}
        request = {"repo": {"repo": source["repoURL"]} | login, "source": source, "app_name": "shop"}
        first, second = (renderer.receive(renderer.send_raw(request)) for _ in range(2))
        assert (names_of(first["objects"]), second["cached"]) == (names, True), first
        assert (first["revision"] == digest) == (name == "plain")


def test_a_missing_path_or_a_link_out_of_the_repository_is_an_error(workbench, start):
    repo, renderer = workbench.repo(), start()
    repo.commit({"app/a.yaml": config_map("a")})
    for path, cause in (("gone", "does not exist"), ("app/a.yaml", "is not a directory"), ("../x", "outside root")):
        assert renderer.ask(repo, path)["error"] == f"{path}: app path {cause}"
    (repo.path / "link").symlink_to("../outside")
    repo.commit({})
    assert "out-of-bounds symlinks. file: link" in renderer.ask(repo, "app")["error"]


def test_a_permitted_link_out_of_the_repository_fails_only_its_users(workbench):
    repo = workbench.repo()
    (workbench.dir / "outside").write_text("outside")
    repo.commit(chart("clean") | chart("linked"))
    (repo.path / "linked/file").symlink_to(workbench.dir / "outside")
    repo.commit({})
    workbench.repo_server(FLOTILLA, "--allow-oob-symlinks")

    def render(path):
        request = {"repo": {"repo": repo.url}, "source": {"path": path}, "appName": "app"}
        return call(workbench, "GenerateManifest", request)["manifests"]

    assert len(render("clean")) == 1
    with pytest.raises(GrpcError, match="linked/file: the link leads outside the repository"):
        render("linked")


def test_details_and_the_list_of_apps(workbench, start):
    repo, renderer = workbench.repo(), start()
    defaults = "image: {tag: 1}\nhosts: [a]\n"
    repo.commit(
        chart("helm", values=defaults)
        | {"helm/env/values-prod.yaml": "image: {tag: two}", "plain/a.yaml": config_map("a")}
        | {"k/kustomization.yaml": "resources: [d.yaml]", "k/d.yaml": deployment("d", image="web:1")}
    )

    def details(path, source=None, **request):
        return renderer.render(repo, path, source, call="details", **request)["value"]

    assert details("helm", {"helm": {"valueFiles": ["env/values-prod.yaml"]}})["helm"] == {
        "values": defaults,
        "valueFiles": ["env/values-prod.yaml", "values.yaml"],
        "parameters": [{"name": "hosts[0]", "value": "a"}, {"name": "image.tag", "value": "two"}],
    }
    assert details("k") == {"type": "Kustomize", "kustomize": {"images": ["web:1"]}}
    assert details("plain") == details("helm", enabled_source_types={"Helm": False}) == {"type": "Directory"}
    assert renderer.render(repo, call="apps")["value"] == {"helm": "Helm", "k": "Kustomize"}
