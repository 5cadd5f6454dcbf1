"""What Argo CD 3.5 asks of a repo-server: source integrity, tag prefixes and mutual TLS.

With LAB_ARGOCD naming a build of 3.5, the requests also go to that, which shows that the expected answers are its own.
"""

import os

import pytest

from lab import ARGOCD, FLOTILLA, Workbench, config_map
from lab.apiserver import make_certificate
from lab.grpc import GrpcError, call
from lab.sources import Authority

ENGINES = [FLOTILLA, ARGOCD] if "3.5" in os.environ.get("LAB_ARGOCD", "") else [FLOTILLA]
SEAL = "Reviewed\n\nArgocd-gpg-seal: all before is fine"


class Signer:
    """A repository, and the keys "allowed", "other" (both in the repo-server's keyring) and "stranger"."""

    def __init__(self, bench):
        self.bench, self.repo, self.ids = bench, bench.repo(), {}
        self.env = {"GNUPGHOME": str(bench.dir / "gnupg")}
        (bench.dir / "gnupg").mkdir(mode=0o700)
        for name in ("allowed", "other", "stranger"):
            self.gpg("--batch", "--passphrase=", "--quick-gen-key", f"{name} <{name}@example.invalid>", "ed25519")
            self.ids[name] = self.gpg("--list-keys", "--with-colons", name).split("pub:")[1].split(":")[3]
            if name != "stranger":
                (bench.dir / "gpg" / self.ids[name]).write_text(self.gpg("--export", "--armor", name))

    def gpg(self, *args):
        return self.bench.run("gpg", *args, env=self.env).stdout

    def git(self, key, *args):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.invalid", "-c", f"user.signingKey={self.ids[key]}"]
        self.bench.run("git", "-C", self.repo.path, *identity, *args, env=self.env)

    def branch(self, name, parent, key, message="change"):
        self.repo.git("checkout", "-q", "-b", name, parent)
        self.git(key, "commit", "-S", "--allow-empty", "-m", f"{message}\n\nOn: {name}")

    def integrity(self, mode, url="*"):
        return {"git": {"policies": [{"repos": [{"url": url}], "gpg": {"mode": mode, "keys": [self.ids["allowed"]]}}]}}


@pytest.fixture(scope="module", params=ENGINES)
def signer(request):
    with Workbench() as bench:
        try:
            signer = Signer(bench)
            signer.repo.commit({"app/a.yaml": config_map("a")})
            for name, parent, key, *message in [
                ("signed", "main", "allowed"),
                ("by-other", "main", "other"),
                ("by-stranger", "main", "stranger"),
                ("sealed", "main", "allowed", SEAL),
                ("after-seal", "sealed", "allowed"),
                ("other-after-seal", "sealed", "other"),
                ("covered-up", "other-after-seal", "allowed"),
                ("sealed-by-other", "main", "other", SEAL),
            ]:
                signer.branch(name, parent, key, *message)
            signer.git("allowed", "tag", "-s", "-m", "x", "web/1.0.0", "main")
            signer.git("other", "tag", "-s", "-m", "x", "tag-by-other", "after-seal")
            signer.git("allowed", "tag", "-a", "-m", "x", "unsigned-tag", "after-seal")
        finally:
            bench.run("gpgconf", "--kill", "gpg-agent", env={"GNUPGHOME": str(bench.dir / "gnupg")})
        env = {"ARGOCD_GPG_ENABLED": "true", "ARGOCD_GPG_DATA_PATH": str(bench.dir / "gpg")}
        keyring = bench.dir / "keyring"  # Argo CD's
        keyring.mkdir(mode=0o700)
        bench.repo_server(request.param, env=env | {"ARGOCD_GNUPGHOME": str(keyring)})
        yield signer
        bench.run("gpgconf", "--kill", "gpg-agent", env={"GNUPGHOME": str(keyring)})


def render(bench, repo, source, flags=("-insecure",), **request):
    source = {"repoURL": repo.url, "path": "app"} | source
    message = {"repo": {"repo": repo.url}, "source": source, "revision": source.get("targetRevision", "")} | request
    return call(bench, "GenerateManifest", message, flags=flags)


@pytest.mark.parametrize(
    ("mode", "revision", "problem"),
    [
        ("head", "main", "unsigned"),
        ("head", "signed", None),
        ("head", "by-other", "signed with unallowed key"),
        ("head", "by-stranger", "signed with key not in keyring"),
        ("head", "web/1.0.0", None),
        ("head", "1.x", None),
        ("head", "tag-by-other", "signed with unallowed key"),
        ("head", "unsigned-tag", "unsigned"),
        ("head", "covered-up", None),
        ("strict", "signed", "unsigned"),
        ("strict", "web/1.0.0", "unsigned"),
        ("strict", "sealed", None),
        ("strict", "after-seal", None),
        ("strict", "tag-by-other", "signed with unallowed key"),
        ("strict", "covered-up", "signed with unallowed key"),
        ("strict", "sealed-by-other", "signed with unallowed key"),
    ],
)
def test_a_render_reports_what_the_policy_finds(signer, mode, revision, problem):
    source = {"targetRevision": revision} | ({"tagPrefix": "web/"} if revision == "1.x" else {})
    reply = render(signer.bench, signer.repo, source, sourceIntegrity=signer.integrity(mode), noCache=True)
    (check,) = reply["sourceIntegrityResult"]["checks"]
    assert check["name"] == "GIT/GPG"
    assert f": {problem} (key_id=" in check["problems"][0] if problem else "problems" not in check


def test_every_method_that_takes_a_policy_applies_it(signer):
    bench, repo, policy = signer.bench, signer.repo, signer.integrity("head")
    at = {"repo": {"repo": repo.url}, "sourceIntegrity": policy}
    for method, request in {"GetGitDirectories": at, "GetGitFiles": at | {"path": "app/*"}}.items():
        with pytest.raises(GrpcError, match="unsigned"):
            call(bench, method, request | {"revision": "main"})
        assert call(bench, method, request | {"revision": "signed"})
    commit = call(bench, "GetRevisionMetadata", at | {"revision": repo.git("rev-parse", "main")})
    assert "unsigned" in commit["sourceIntegrityResult"]["checks"][0]["problems"][0]

    main = {"targetRevision": "main"}
    for exempt in (signer.integrity("none"), signer.integrity("head", "https://elsewhere/*")):
        assert "sourceIntegrityResult" not in render(bench, repo, main, sourceIntegrity=exempt)
    with pytest.raises(GrpcError, match="multiple"):
        render(bench, repo, main, sourceIntegrity={"git": {"policies": policy["git"]["policies"] * 2}})


def test_a_shallow_history_does_not_pass_for_a_signed_one(workbench, signer):
    for key in (signer.bench.dir / "gpg").iterdir():
        (workbench.dir / "gpg" / key.name).write_text(key.read_text())
    workbench.repo_server(FLOTILLA, env={"ARGOCD_GPG_ENABLED": "true", "ARGOCD_GPG_DATA_PATH": f"{workbench.dir}/gpg"})
    request = {"repo": {"repo": signer.repo.url, "depth": 1}, "sourceIntegrity": signer.integrity("strict")}
    source = {"repoURL": signer.repo.url, "path": "app", "targetRevision": "signed"}
    with pytest.raises(GrpcError, match="unset depth"):
        call(workbench, "GenerateManifest", request | {"source": source})


@pytest.mark.parametrize("engine", ENGINES)
def test_a_tag_prefix_chooses_among_its_own_tags(workbench, engine):
    repo, commits = workbench.repo(), {}
    for tag in ("b/1.0.1", "b/1.0.2", "b/1.1.0", "1.0.9", "1.0.1", "ab/1.0.7"):
        commits[tag] = repo.commit({"app/a.yaml": config_map("a", tag=tag)})
        repo.git("tag", tag)
    workbench.repo_server(engine)
    for revision, expected in {"1.0.*": "b/1.0.2", "1.0.1": "b/1.0.1", "main": "ab/1.0.7"}.items():
        source = {"repoURL": repo.url, "targetRevision": revision, "tagPrefix": "b/"}
        assert render(workbench, repo, source)["revision"] == commits[expected]
        question = {"repo": {"repo": repo.url}, "app": {"spec": {"source": source}}, "ambiguousRevision": revision}
        assert call(workbench, "ResolveRevision", question)["revision"] == commits[expected]
    with pytest.raises(GrpcError, match="unable to resolve"):
        render(workbench, repo, {"targetRevision": "1.0.*", "tagPrefix": "c/"})


def test_a_client_ca_shuts_out_callers_without_its_certificate(workbench, authority):
    repo = workbench.repo()
    repo.commit({"app/a.yaml": config_map("a")})
    pki = authority.dir
    stranger = ["-newkey", "rsa:2048", "-nodes", "-subj", "/CN=client", "-keyout", "other.key", "-out", "other.crt"]
    workbench.run("openssl", "req", "-x509", *stranger, cwd=pki)
    workbench.repo_server(FLOTILLA, "--client-ca-path", pki / "ca.crt")

    def ask(name=None):
        identity = ("-cert", pki / f"{name}.crt", "-key", pki / f"{name}.key") if name else ()
        return render(workbench, repo, {}, flags=("-insecure", "-connect-timeout", 1, *identity))

    for name in (None, "other"):
        with pytest.raises(GrpcError):
            ask(name)
    assert ask("client")["manifests"]
    refused = workbench.flotilla("repo-server", "--disable-tls", "--client-ca-path", pki / "ca.crt", check=False)
    assert refused.returncode == 2


@pytest.mark.parametrize("engine", ENGINES)
def test_the_controller_shows_its_certificate_and_takes_up_a_renewed_one(lab, engine):
    mounted = lab.dir / "mounted"
    mounted.mkdir()
    pki = Authority(lab).dir
    root = lab.dir / "config/reposerver/tls"
    root.mkdir(parents=True)
    for part in ("crt", "key"):
        (root / f"tls.{part}").write_text((pki / f"server.{part}").read_text())
    make_certificate(mounted / "client.key", mounted / "client.crt")
    repo = lab.repo()
    repo.commit({"app/a.yaml": config_map("a")})
    lab.app("a", repo, "app")
    lab.repo_server(engine, "--client-ca-path", pki / "ca.crt", env={"ARGOCD_APP_CONF_PATH": f"{lab.dir}/config"})
    lab.controller(
        FLOTILLA,
        *("--repo-server-ca-cert-path", pki / "ca.crt", "--repo-error-grace-period-seconds", 0),
        *("--repo-server-client-cert-path", mounted / "client.crt"),
        *("--repo-server-client-cert-key-path", mounted / "client.key"),
    )
    lab.wait("the refusal", lambda: "repo-server" in lab.conditions("a").get("ComparisonError", ""))
    for part in ("crt", "key"):
        (mounted / f"client.{part}").write_text((pki / f"client.{part}").read_text())
    lab.refresh("a")
    lab.wait_settled("a")
