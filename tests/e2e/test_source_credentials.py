"""Every way of being let into a Git repository, and signatures."""

import base64
import hashlib
import json
import shutil

import pytest

from lab import tool
from lab.sources import (
    LOGIN,
    PASSWORD,
    UNAUTHORIZED,
    USER,
    Driver,
    Proxy,
    SourceError,
    Sshd,
    basic,
    git_backend,
    json_reply,
)

FILES = {"a": "secret content"}


@pytest.fixture
def repo(workbench):
    repo = workbench.repo("org/repo")
    repo.commit(FILES)
    return repo


def refusal(driver, repository, **request):
    with pytest.raises(SourceError) as caught:
        driver("files", repository, **request)
    assert PASSWORD not in str(caught.value)
    return str(caught.value)


def test_passwords_and_entitlement(workbench, repo, authority, serve):
    # Every git process, the ones that git starts too, writes its arguments here.
    trace, wrapper = workbench.dir / "trace", workbench.dir / "home/git"
    wrapper.write_text(f'#!/bin/sh\nGIT_TRACE={trace} exec {tool("git")} "$@"\n')
    wrapper.chmod(0o755)
    driver = Driver(workbench, {"PATH": f"{wrapper.parent}:{workbench.env['PATH']}"})
    server = serve(git_backend(workbench, basic()), authority)
    url, commit = f"{server.url}/org/repo", repo.git("rev-parse", "HEAD")

    assert "certificate" in refusal(driver, {"repo": url} | LOGIN)
    assert driver("files", {"repo": url, "insecure": True} | LOGIN) == FILES
    authority.trust()
    assert driver("files", {"repo": url} | LOGIN, fresh=True) == FILES
    assert driver("files", {"repo": url, "username": f"{USER}\n", "password": f"{PASSWORD}\r\n"}) == FILES
    assert driver("files", f"https://{USER}:{PASSWORD}@{server.host}/org/repo") == FILES
    server.requests.clear()
    assert driver("files", {"repo": url, "forceHttpBasicAuth": True} | LOGIN) == FILES
    assert {request.authorization for request in server.requests} == {basic()}

    for stranger in ({"repo": url}, {"repo": url, "username": USER, "password": "guess"}):
        for revision in ("main", commit):
            assert refusal(driver, stranger, revision=revision).startswith("denied: ")
        with pytest.raises(SourceError, match="authentication required"):
            driver("metadata", stranger, revision=commit)

    server.handle = lambda request: (403, {"Content-Type": "text/plain"}, f"no use: {PASSWORD}".encode())
    assert "no use: ***" in refusal(driver, {"repo": url} | LOGIN, fresh=True)
    assert "remote-https" in trace.read_text()
    for path in [trace, driver.process.log, *driver.cache.rglob("*")]:
        assert not path.is_file() or PASSWORD.encode() not in path.read_bytes()


def test_bearer_tokens_and_client_certificates(workbench, repo, driver, authority, serve):
    authority.trust()
    server = serve(git_backend(workbench, "Bearer t0ken"), authority, client_certificates=True)
    repository = {"repo": f"{server.url}/org/repo", "bearerToken": "t0ken"} | LOGIN
    assert "failed to list refs" in refusal(driver, repository)
    assert driver("files", repository | authority.client_certificate()) == FILES


def test_lent_credentials_go_to_one_host(workbench, repo, driver, authority, serve):
    authority.trust()
    home, elsewhere = serve(git_backend(workbench, basic()), authority), serve(git_backend(workbench, basic()))
    repository = {"repo": f"{home.url}/org/other", "forceHttpBasicAuth": True} | LOGIN
    assert "refs/heads/main" in driver("lend", repository, argv=["git", "ls-remote", f"{home.url}/org/repo"])
    with pytest.raises(SourceError, match="could not read Username"):
        driver("lend", repository, argv=["git", "ls-remote", f"{elsewhere.url}/org/repo"])

    top = workbench.repo("top")
    for server in (home, elsewhere):
        top.commit({".gitmodules": f'[submodule "s"]\npath = s\nurl = {server.url}/org/repo\n'})
        top.git("update-index", "--add", "--cacheinfo", f"160000,{repo.git('rev-parse', 'HEAD')},s")
        top.git("commit", "-q", "-m", "submodule")
        top.git("tag", "near" if server is home else "far")
    assert driver("files", {"repo": f"{home.url}/top"} | LOGIN, revision="near")["s/a"] == FILES["a"]
    assert "submodule s" in refusal(driver, {"repo": f"{home.url}/top"} | LOGIN, revision="far")
    assert {request.authorization for request in elsewhere.requests} == {""}


def test_ssh(workbench, repo, driver):
    sshd = Sshd(workbench)
    repository = {"repo": f"{sshd.url}/org/repo", "sshPrivateKey": sshd.key}
    assert "Host key verification failed" in refusal(driver, repository)
    assert driver("files", repository | {"insecureIgnoreHostKey": True}) == FILES
    sshd.trust()
    assert driver("files", repository, fresh=True) == FILES
    assert driver("test", repository | {"sshPrivateKey": sshd.key.strip().replace("\n", "\r\n")})
    for key in (sshd.wrong_key, ""):
        assert "Permission denied" in refusal(driver, repository | {"sshPrivateKey": key})

    command = driver("lend", repository, argv=["printenv", "GIT_SSH_COMMAND"])
    key_path = workbench.dir / command.partition(" -i ")[2].split()[0]
    assert key_path.name == "sshPrivateKey"
    assert not key_path.exists()

    proxy = Proxy(workbench)
    assert driver("test", repository | {"proxy": proxy.url})
    assert proxy.tunnels() == 1


def test_proxies(workbench, repo, driver, authority, serve):
    authority.trust()
    proxy = Proxy(workbench)
    repository = {"repo": f"{serve(git_backend(workbench), authority).url}/org/repo", "proxy": proxy.url}
    assert driver("files", repository | {"noProxy": "127.0.0.1"}) == FILES
    assert proxy.tunnels() == 0
    assert driver("files", repository) == FILES
    assert proxy.tunnels() > 0
    assert "CONNECT" in refusal(driver, repository | {"proxy": proxy.url.replace(USER, "nobody")})


def test_github_app(workbench, repo, driver, authority, serve):
    """GitHub's API is a stand-in here, written from its documentation; openssl checks the JWT."""
    authority.trust()
    key, signature = workbench.dir / "app.key", workbench.dir / "jwt.sig"
    workbench.run("openssl", "genrsa", "-traditional", "-out", key, "2048")

    def api(request):
        signed, _, proof = request.authorization.removeprefix("Bearer ").rpartition(".")
        signature.write_bytes(base64.urlsafe_b64decode(proof + "=="))
        check = workbench.run(
            "openssl", "dgst", "-sha256", "-prverify", key, "-signature", signature, stdin=signed, check=False
        )
        if check.returncode or json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))["iss"] != "12":
            return 401, {}, b""
        return {
            ("GET", "/api/v3/repos/org/repo/installation"): json_reply({"id": 34}),
            ("POST", "/api/v3/app/installations/34/access_tokens"): json_reply(
                {"token": "ghs_1", "expires_at": "2100-01-01T00:00:00Z"}
            ),
        }[request.method, request.path]

    github, git = serve(api, authority), serve(git_backend(workbench, basic("x-access-token", "ghs_1")), authority)
    repository = {
        "repo": f"{git.url}/org/repo",
        "githubAppID": 12,
        "githubAppPrivateKey": key.read_text(),
        "githubAppEnterpriseBaseUrl": f"{github.url}/api/v3/",
    }
    assert driver("files", repository) == driver("files", repository | {"githubAppInstallationID": 34}) == FILES
    assert [request.method for request in github.requests] == ["GET", "POST", "POST"]
    assert "GitHub App: /repos/org/repo/installation: authentication" in refusal(
        driver, repository | {"githubAppID": 9}
    )
    assert "not an unencrypted RSA key" in refusal(driver, repository | {"githubAppPrivateKey": "rubbish"})


def test_lfs(workbench, repo, driver, authority, serve):
    authority.trust()
    content = b"large " * 1000
    oid = hashlib.sha256(content).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
    repo.commit({"big": pointer, ".gitattributes": "big filter=lfs\n"})
    repo.git("checkout", "-q", "-b", "moved")
    backend = git_backend(workbench, basic())

    def with_lfs(request):
        if "lfs" not in request.path:
            return backend(request)
        if request.authorization != basic():
            return UNAUTHORIZED
        if request.method == "GET":
            return 200, {}, content
        found = {"oid": oid, "size": len(content), "actions": {"download": {"href": f"{server.url}/lfs/{oid}"}}}
        return json_reply({"objects": [found]}, "application/vnd.git-lfs+json")

    server = serve(with_lfs, authority)
    repository = {"repo": f"{server.url}/org/repo"} | LOGIN
    assert driver("files", repository)["big"] == pointer
    assert driver("files", repository | {"enableLfs": True})["big"] == content.decode()
    shutil.rmtree(next(mirror / "lfs" for mirror in driver.mirrors() if (mirror / "lfs").exists()))
    assert refusal(driver, repository | {"enableLfs": True}).startswith("unavailable: big: ")
    driver("materialize", repository | {"enableLfs": True}, paths=["big"], into=str(workbench.dir / "tmp"))
    assert (workbench.dir / "tmp/big").read_bytes() == content

    repo.commit({".lfsconfig": f"[lfs]\nurl = {server.url}/other-lfs\n"})
    assert driver("files", repository | {"enableLfs": True, "depth": 1}, revision="moved")["big"] == content.decode()
    assert "/other-lfs/objects/batch" in [request.path for request in server.requests]


def test_signatures(workbench, repo, driver):
    home = workbench.dir / "home/.gnupg"
    home.mkdir(mode=0o700)
    env = {"GNUPGHOME": str(home)}
    git = ["-C", repo.path, "-c", "user.name=lab", "-c", "user.email=lab@example.invalid"]
    try:
        workbench.run(
            "gpg",
            "--batch",
            "--passphrase",
            "",
            "--quick-generate-key",
            "lab <lab@example.invalid>",
            "ed25519",
            env=env,
        )
        repo.git("tag", "-a", "-m", "x", "unsigned-tag")
        workbench.run("git", *git, "tag", "-s", "-m", "x", "signed-tag", env=env)
        repo.git("branch", "unsigned")
        workbench.run("git", *git, "commit", "-S", "--allow-empty", "-m", "signed", env=env)
        key_id = workbench.run("gpg", "--list-keys", "--with-colons", env=env).stdout.split("\npub:")[1].split(":")[3]
        public_key = workbench.run("gpg", "--export", "--armor", env=env).stdout
    finally:
        workbench.run("gpgconf", "--kill", "gpg-agent", env=env)
    altered = repo.git("cat-file", "commit", "HEAD").replace("\nsigned", "\naltered") + "\n"
    repo.git(
        "branch",
        "altered",
        workbench.run("git", *git, "hash-object", "-w", "-t", "commit", "--stdin", stdin=altered).stdout.strip(),
    )

    def verdict(revision, key=key_id):
        try:
            return driver("verify", repo.url, revision=revision, keys=[{"keyID": key}])
        except SourceError as error:
            return str(error)

    assert "No public key" in verdict("main")
    (workbench.dir / "gpg" / key_id).write_text(public_key)
    (workbench.dir / "gpg" / ("0" * 16)).write_text("not a key")
    assert verdict("main") is verdict("signed-tag") is True
    assert "not allowed in AppProject" in verdict("main", "0" * 16)
    assert "is not signed" in verdict("unsigned")
    assert "is not signed" in verdict("unsigned-tag")
    assert "the signature is bad" in verdict("altered")
    info = driver("metadata", repo.url, revision=repo.git("rev-parse", "HEAD"), signature=True)["signatureInfo"]
    assert info == f"Good signature from EDDSA key {key_id}"
    (workbench.dir / "gpg" / key_id).unlink()
    assert "No public key" in verdict("main")
