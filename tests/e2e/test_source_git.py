"""Git repositories: revisions, freshness, mirrors and what a commit's snapshot holds."""

import os
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import wait_for
from lab.sources import Driver, SourceError, Turnstile, git_backend


def test_revisions(workbench, driver):
    repo = workbench.repo()
    first = repo.commit({"a": "1"})
    repo.git("tag", "v1.0.0")
    second = repo.commit({"a": "2"})
    repo.git("tag", "-a", "-m", "release", "v1.1.0")
    repo.git("branch", "feature/größe")
    third = repo.commit({"a": "3"})
    repo.git("tag", "v2.0.0-rc.1")
    pull = repo.git("commit-tree", "-p", third, "-m", "proposal", f"{first}^{{tree}}")
    repo.git("update-ref", "refs/pull/7/head", pull)
    expected = {
        "": third, "HEAD": third, "main": third, "refs/heads/main": third, "feature/größe": second,
        "v1.0.0": first, "v1.1.0": second, "refs/tags/v1.1.0": second, "1.x": second, "~1.0": first, "*": second,
        ">=2.0.0-0": third, first[:8]: first, first.upper(): first, "refs/pull/7/head": pull, "pull/7/head": pull,
    }  # fmt: skip
    assert {name: driver("resolve", repo.url, revision=name) for name in expected} == expected
    assert driver("counters") == {"listings": 1, "fetches": 1, "pending": 0}
    assert driver("files", repo.url, revision="pull/7/head") == {"a": "1"}
    assert driver("refs", repo.url) == [["feature/größe", "main"], ["v1.0.0", "v1.1.0", "v2.0.0-rc.1"]]
    for unknown in ("1.0.0", "3.x", "main~1", "--upload-pack=false", "abcdef0", "0123456789" * 4):
        with pytest.raises(SourceError, match=r"not_found: unable to resolve '.*' to a commit SHA"):
            driver("files", repo.url, revision=unknown)
    with pytest.raises(SourceError, match="invalid: revision .* is not a commit"):
        driver("files", repo.url, revision=repo.git("rev-parse", "HEAD:a"))


def test_bad_repositories_are_named(workbench, driver):
    empty = workbench.repo()
    for repository, complaint in [
        (empty.url, "not_found: unable to resolve 'HEAD'"),
        (f"{empty.url}-absent", "not_found: failed to list refs"),
        ("ext::true", "invalid: repository 'ext::true': not a URL"),
        ("ftp://127.0.0.1/x", "invalid: .*must use https, http, ssh, git or file"),
    ]:
        with pytest.raises(SourceError, match=complaint):
            driver("files", repository)


def test_refs_are_remembered_until_fresh_ones_are_asked_for(workbench, driver):
    repo = workbench.repo()
    old = repo.commit({"a": "1"})
    assert driver("resolve", repo.url, fresh=True) == driver("resolve", repo.url, fresh=True) == old
    new = repo.commit({"a": "2"})
    assert driver("resolve", repo.url) == old
    assert driver("resolve", repo.url, fresh=True) == driver("resolve", repo.url) == new
    repo.git("tag", "just-pushed")
    assert driver("resolve", repo.url, revision="just-pushed") == new

    forgetful = Driver(workbench, ttl_ms=50)
    assert forgetful("resolve", repo.url) == new
    newest = repo.commit({"a": "3"})
    wait_for("the list to expire", lambda: forgetful("resolve", repo.url) == newest)


def test_a_fresh_request_does_not_join_a_call_under_way(workbench, driver, serve):
    repo = workbench.repo()
    old = repo.commit({"a": "1"})
    turnstile = Turnstile(git_backend(workbench), b"ls-refs")
    url = f"{serve(turnstile).url}/repo"
    with ThreadPoolExecutor() as pool:
        early = pool.submit(driver, "resolve", url, fresh=True)
        assert turnstile.reached.wait(60)
        new = repo.commit({"a": "2"})
        late = pool.submit(driver, "resolve", url, fresh=True)
        wait_for("both to wait", lambda: driver("counters")["pending"] == 2)
        turnstile.released.set()
        assert (early.result(), late.result()) == (old, new)


def test_a_fleet_shares_its_calls(workbench, driver):
    repo = workbench.repo()
    repo.commit({"a": "1"})
    assert driver("burst", repo.url, fresh=True, count=700, over_ms=2000) == [{"a": "1"}] * 700
    counters = driver("counters")
    print(counters)
    assert counters["fetches"] == 1
    assert counters["listings"] <= 25  # About 7 on a quiet machine; each stall of the driver adds one.

    failures = driver("burst", f"{repo.url}-absent", count=200, over_ms=200)
    assert all("failed to list refs" in failure for failure in failures)
    assert driver("counters")["listings"] - counters["listings"] <= 3


def test_stalled_and_flaky_servers(workbench, serve):
    repo = workbench.repo()
    commit = repo.commit({"a": "1"})
    backend = git_backend(workbench)
    stalled = serve(Turnstile(backend, b""))
    with pytest.raises(SourceError, match="timeout: failed to list refs"):
        Driver(workbench, {"ARGOCD_GIT_REQUEST_TIMEOUT": "300ms"})("resolve", f"{stalled.url}/repo")
    stalled.handle.released.set()

    flaky = serve(lambda request: (503, {}, b"") if len(flaky.requests) < 3 else backend(request))
    patient = Driver(workbench, {"ARGOCD_GIT_ATTEMPTS_COUNT": "3", "ARGOCD_GIT_RETRY_DURATION": "1ms"})
    assert patient("resolve", f"{flaky.url}/repo") == commit

    # Stopping with a submodule's fetch under way must neither hang nor leak.
    stalled.handle = Turnstile(backend, b"command=fetch")
    add_submodule(repo, "s", f"{stalled.url}/repo", commit)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(patient, "files", repo.url)
        assert stalled.handle.reached.wait(60)
        assert patient.process.stop() == 0
        stalled.handle.released.set()
        assert "cancelled" in str(waiting.exception())


def test_force_pushes(workbench, driver):
    repo = workbench.repo()
    base = repo.commit({"a": "1"})
    dropped = repo.commit({"a": "2"})
    repo.git("branch", "topic")
    assert driver("files", repo.url) == {"a": "2"}
    repo.git("reset", "-q", "--hard", base)
    repo.git("branch", "-D", "topic")
    repo.commit({"a": "3"})
    repo.git("branch", "topic/nested")
    assert driver("files", repo.url, revision="topic/nested") == {"a": "3"}

    # Listed, then gone from the server before it is fetched.
    repo.commit({"a": "4"})
    driver("resolve", repo.url, fresh=True)
    repo.git("reset", "-q", "--hard", base)
    repo.commit({"a": "5"})
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "-q", "--prune=now")
    assert driver("files", repo.url) == {"a": "5"}
    assert driver("metadata", repo.url, revision=dropped)["message"] == "change"


def test_a_crash_in_mid_fetch_loses_nothing(workbench, driver, serve):
    repo = workbench.repo()
    kept = repo.commit({"a": "1"})
    server = serve(git_backend(workbench))
    url = f"{server.url}/repo"
    driver("files", url)
    repo.commit({"a": "2"})
    server.handle = turnstile = Turnstile(server.handle, b"command=fetch")
    with ThreadPoolExecutor() as pool:
        pool.submit(driver, "files", url, fresh=True)
        assert turnstile.reached.wait(60)
        driver.process.kill()
        turnstile.released.set()
    [mirror] = driver.mirrors()
    leftovers = [mirror / name for name in ("refs/heads/main.lock", "packed-refs.lock", "objects/pack/tmp_pack_x")]
    for path in leftovers:
        path.touch()

    restarted = Driver(workbench)
    assert restarted("files", url, revision=kept) == {"a": "1"}
    assert restarted("counters")["fetches"] == 0
    assert restarted("files", url) == {"a": "2"}
    assert restarted.mirrors() == [mirror]
    assert not any(path.exists() for path in leftovers)


def overwrite(path, start, length):
    content = bytearray(path.read_bytes())
    content[start : start + length] = b"\xaa" * length
    path.chmod(0o600)
    path.write_bytes(content)


DAMAGE = {
    "commit": lambda mirror, pack: overwrite(pack, 20, 20),
    "blob": lambda mirror, pack: overwrite(pack, pack.stat().st_size // 2, 20),
    "index": lambda mirror, pack: overwrite(pack.with_suffix(".idx"), 0, 40),
    "no-pack": lambda mirror, pack: pack.unlink(),
    "refs": lambda mirror, pack: (mirror / "packed-refs").write_text("rubbish"),
    "layout": lambda mirror, pack: (shutil.rmtree(mirror / "objects"), (mirror / "config").write_text("[")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_mirror_is_fetched_again(workbench, driver, damage):
    repo = workbench.repo()
    files = {"big": random.Random(1).randbytes(20000).hex()}
    old = repo.commit(files)
    driver("files", repo.url)
    driver.process.stop()
    [mirror] = driver.mirrors()
    DAMAGE[damage](mirror, next(mirror.glob("objects/pack/*.pack")))

    restarted = Driver(workbench)
    if damage == "blob":
        with pytest.raises(SourceError, match="unavailable: big: the Git mirror is damaged"):
            restarted("files", repo.url, revision=old)
    assert restarted("files", repo.url, revision=old) == files
    repo.commit({"new": "1"})
    assert restarted("files", repo.url, fresh=True) == files | {"new": "1"}
    assert len(restarted.mirrors()) == 1


def test_packs_are_merged(workbench, driver):
    repo = workbench.repo()
    first = repo.commit({"a": "first"})
    for count in range(27):
        assert driver("files", repo.url, revision=repo.commit({"a": str(count)})) == {"a": str(count)}
    assert len(list(driver.mirrors()[0].glob("objects/pack/*.pack"))) < 10
    assert driver("files", repo.url, revision=first) == {"a": "first"}


def test_depth(workbench, driver):
    repo = workbench.repo()
    commits = [repo.commit({"a": str(count)}) for count in range(4)]
    shallow = {"repo": repo.url, "depth": 1}
    assert driver("files", shallow) == {"a": "3"}
    assert driver("files", shallow, revision=commits[1]) == {"a": "1"}
    stored = repo.git(f"--git-dir={driver.mirrors()[0]}", "cat-file", "--batch-all-objects", "--batch-check")
    assert [commit in stored for commit in commits] == [False, True, False, True]


def test_metadata(workbench, driver):
    repo = workbench.repo()
    message = 'Hydrate\n\nArgocd-reference-commit-sha: abcdef1\nArgocd-reference-commit-body: "two\\nlines"'
    repo.commit({"a": "1"})
    repo.git(
        "commit", "-q", "--amend", "--author=Zoë <z@example.invalid>", "--date=2026-01-02T03:04:05+01:00", "-m", message
    )
    repo.git("tag", "-a", "-m", "x", "v1")
    assert driver("metadata", repo.url, revision=repo.git("rev-parse", "--short=9", "HEAD"), signature=True) == {
        "author": "Zoë <z@example.invalid>",
        "date": "2026-01-02T02:04:05Z",
        "message": message,
        "tags": ["v1"],
        "references": [{"commit": {"sha": "abcdef1", "body": "two\nlines"}}],
        "signatureInfo": "Revision is not signed.",
    }
    with pytest.raises(SourceError, match="revision main must be resolved"):
        driver("metadata", repo.url, revision="main")


def add_submodule(repo, path, url, commit):
    repo.git("config", "-f", ".gitmodules", f"submodule.{path}.path", path)
    repo.git("config", "-f", ".gitmodules", f"submodule.{path}.url", url)
    repo.git("add", ".gitmodules")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    repo.git("commit", "-q", "-m", "submodule")
    return repo.git("rev-parse", "HEAD")


def test_submodules(workbench, driver):
    leaf, middle, top = (workbench.repo(name) for name in ("leaf", "middle", "top"))
    pinned = leaf.commit({"f": "pinned"})
    leaf.commit({"f": "later"})
    (middle.path / "up").symlink_to("../../own")
    middle.commit({"m": "middle"})
    top.commit({"own": "top"})
    add_submodule(top, "vendor/mid.dle", "../middle", add_submodule(middle, "leaf", leaf.url, pinned))

    files = {name: text for name, text in driver("files", top.url).items() if ".gitmodules" not in name}
    assert files == {"own": "top", "vendor/mid.dle/m": "middle", "vendor/mid.dle/leaf/f": "pinned"}
    into = workbench.dir / "tmp"
    with_files = driver("materialize", top.url, paths=["vendor"], into=str(into))
    assert (into / "vendor/mid.dle/up").read_text() == "top"
    disabled = Driver(workbench, {"ARGOCD_GIT_MODULES_ENABLED": "false"})
    assert set(disabled("files", top.url)) == {".gitmodules", "own"}
    assert disabled("materialize", top.url, paths=["vendor"], into=str(into)) != with_files

    for url, complaint in [(str(leaf.path), "cannot be a local path"), ("../absent", "failed to fetch")]:
        with pytest.raises(SourceError, match=f"submodule broken: .*{complaint}"):
            driver("files", top.url, revision=add_submodule(top, "broken", url, pinned))


def test_trees_that_git_would_not_check_out_are_refused(workbench, driver):
    repo = workbench.repo()
    repo.commit({"dir/f": "x"})
    subtree = repo.git("rev-parse", "HEAD:dir")

    def commit_of(*entries):
        tree = subprocess.check_output(["git", "-C", repo.path, "mktree"], input="".join(entries), text=True).strip()
        return tree, repo.git("commit-tree", "-m", "odd", tree)

    for name in ("..", ".git"):
        odd = commit_of(f"040000 tree {subtree}\t{name}\n")[1]
        with pytest.raises(SourceError, match="illegal or repeated name"):
            driver("materialize", repo.url, revision=odd, paths=["."], into=str(workbench.dir / "tmp"))
    (repo.path / "dir/out").symlink_to("../../secret")
    with pytest.raises(SourceError, match="denied: repository contains out-of-bounds symlinks. file: dir/out"):
        driver("files", repo.url, revision=repo.commit({}))


def test_attributes_apply_as_in_a_checkout(workbench, driver):
    repo = workbench.repo()
    names = ["a.bat", "a.txt", "app/a.bat", "app/raw/a.bat", "app/id.c", "app/raw/b é.txt"]
    repo.commit(dict.fromkeys(names, "$Id$\nline\n") | {"app/empty.bat": "", "app/zero.txt": "\0\n"})
    digests = set()
    for step, attributes in enumerate([
        {},
        {".gitattributes": "*.bat text eol=crlf\n*.c ident\n"},
        {"app/raw/.gitattributes": "*.bat -text\n"},
        {".gitattributes": "* text=auto eol=crlf\r\n/a.* binary\r\n"},
        {".gitattributes": None, "app/raw/.gitattributes": None, "app/.gitattributes": "raw/*.txt eol=crlf\n"},
    ]):  # fmt: skip
        ours, theirs = workbench.dir / f"ours-{step}", workbench.dir / f"theirs-{step}"
        ours.mkdir()
        commit = repo.commit(attributes)
        digests.add(driver("materialize", repo.url, revision=commit, paths=["app/raw"], into=str(ours)))
        driver("materialize", repo.url, revision=commit, paths=["."], into=str(ours))
        repo.git("checkout-index", "-a", f"--prefix={theirs}/")
        assert seen_from(ours) == seen_from(theirs), step
    assert len(digests) == 5
    wide = repo.commit({".gitattributes": "*.ps1 working-tree-encoding=UTF-16\n", "a.ps1": "x".encode("utf-16")})
    with pytest.raises(SourceError, match="a.ps1: working-tree-encoding in .gitattributes is not supported"):
        driver("files", repo.url, revision=wide)


def seen_from(folder, depth=0):
    """What a tool that follows links finds there."""
    if folder.is_dir():
        return {name: seen_from(folder / name, depth + 1) for name in os.listdir(folder)} if depth < 3 else "deep"
    return (folder.read_bytes(), os.access(folder, os.X_OK)) if folder.is_file() else None


def test_random_histories_agree_with_git(workbench, driver):
    rng, repo = random.Random(7), workbench.repo()
    names = [f"{folder}/{name}" for folder in ("app", "app/sub", "lib", "ünused") for name in ("a", "b é")]
    previous, views = repo.commit(dict.fromkeys(names, "0") | {"app/keep": ""}), {}
    for step in range(30):
        path = repo.path / rng.choice(names)
        path.unlink(missing_ok=True)
        action = rng.choice(["write", "write", "run", "link", "link", "delete"])
        if action == "link":
            target = repo.path / rng.choice([name for name in [*names, "lib"] if repo.path / name != path])
            path.symlink_to(os.path.relpath(target, path.parent))
        elif action != "delete":
            path.write_text(rng.choice("01"))
            path.chmod(0o755 if action == "run" else 0o644)
        commit = repo.commit({"lib/keep": ""})
        changed = repo.git("diff", "--name-only", "--no-renames", "-z", previous, commit).split("\0")[:-1]
        assert sorted(driver("changes", repo.url, since=previous, revision=commit)) == sorted(changed)

        into, checkout = workbench.dir / f"ours-{step}", workbench.dir / f"theirs-{step}"
        into.mkdir()
        digest = driver("materialize", repo.url, revision=commit, paths=["app"], into=str(into))
        repo.git("checkout-index", "-a", f"--prefix={checkout}/")
        assert (
            seen_from(into / "app") == seen_from(checkout / "app") == views.setdefault(digest, seen_from(into / "app"))
        )
        previous = commit
    assert 5 < len(views) < 30


@pytest.mark.parametrize(
    "author", ["A 1700000000 +0000", "A <a@b 1700000000", "<> never", "A <a@b> 99999999999999999999 +9"]
)
def test_a_commit_or_tag_with_a_malformed_author(workbench, driver, author):
    repo = workbench.repo()
    repo.commit({"a": "1\n", ".gitattributes": "a text eol=crlf\n"})

    def store(kind, text):
        argv = ["git", "-C", repo.path, "hash-object", "-t", kind, "-w", "--literally", "--stdin"]
        return workbench.run(*argv, stdin=text).stdout.strip()

    commit = store(
        "commit", f"tree {repo.git('rev-parse', 'main^{tree}')}\nauthor {author}\ncommitter {author}\n\nodd\n"
    )
    tag = store("tag", f"object {commit}\ntype commit\ntag odd\ntagger {author}\n\nodd\n")
    repo.git("update-ref", "refs/tags/odd", tag)
    for revision in ("odd", tag[:10]):
        assert driver("resolve", repo.url, revision=revision) == commit
        assert driver("files", repo.url, revision=revision)["a"] == "1\r\n"
