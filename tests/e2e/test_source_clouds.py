"""Azure's and Google's credentials. Every token service is a stand-in on loopback, written from its documentation."""

import base64
import json
from urllib.parse import parse_qsl

import pytest
from render_client import chart, names_of, start_fixture  # noqa: F401

from lab.sources import ChartRegistry, Driver, SourceError, basic, behind_login, git_backend, json_reply, tarball

FILES = {"a": "content"}
DEVOPS_SCOPE = "499b84ac-1321-427f-aa17-267ca6975798/.default"
REFUSED = 400, {}, json.dumps({"error": "invalid_client", "error_description": "wrong-secret is wrong"}).encode()


def form_of(request):
    return dict(parse_qsl(request.body.decode()))


def issue(token, expires_in=3600):
    return json_reply({"access_token": token, "expires_in": expires_in})


@pytest.fixture
def git_url(workbench, authority, serve):
    """Gives the URL of a repository that wants this Authorization."""
    authority.trust()
    workbench.repo("repo").commit(FILES)
    return lambda authorization: f"{serve(git_backend(workbench, authorization), authority).url}/repo"


@pytest.fixture
def entra(workbench, authority, serve):
    """Issues tokens that are the scope and the proof, and puts the Pod's identity in the environment."""
    authority.trust()

    def handle(request):
        form = form_of(request)
        proof = form.get("client_assertion") or form["client_secret"]
        expected = ("/tenant/oauth2/v2.0/token", "client", "client_credentials")
        if (request.path, form["client_id"], form["grant_type"]) != expected or proof == "wrong-secret":
            return REFUSED
        return issue(f"{form['scope']}+{proof}", 60 if "client_assertion" in form else 3600)

    server = serve(handle, authority)
    (workbench.dir / "federated").write_text("pod\n")
    workbench.env |= {
        "AZURE_AUTHORITY_HOST": f"{server.url}/",
        "AZURE_TENANT_ID": "tenant",
        "AZURE_CLIENT_ID": "client",
        "AZURE_FEDERATED_TOKEN_FILE": f"{workbench.dir}/federated",
    }
    return server


def test_azure_service_principal(entra, driver, git_url):
    repository = {
        "repo": git_url(f"Bearer {DEVOPS_SCOPE}+s&cret"),
        "azureActiveDirectoryEndpoint": entra.url,
        "azureServicePrincipalTenantId": "tenant",
        "azureServicePrincipalClientId": "client",
        "azureServicePrincipalClientSecret": "s&cret\n",
    }
    assert driver("files", repository) == FILES
    assert len(entra.requests) == 1
    with pytest.raises(SourceError, match="denied: .*Azure login: .*invalid_client") as refusal:
        driver("files", repository | {"azureServicePrincipalClientSecret": "wrong-secret"})
    assert "wrong-secret" not in str(refusal.value)
    with pytest.raises(SourceError, match="needs azureServicePrincipalClientId"):
        driver("files", repository | {"azureServicePrincipalClientId": ""})


def test_azure_workload_identity_for_git(workbench, entra, driver, git_url):
    repository = {"repo": git_url(f"Bearer {DEVOPS_SCOPE}+pod"), "useAzureWorkloadIdentity": True}
    assert driver("files", repository) == FILES
    (workbench.dir / "federated").write_text("rotated")
    with pytest.raises(SourceError, match="denied: "):
        driver("test", repository)
    assert form_of(entra.requests[-1])["client_assertion"] == "rotated"
    with pytest.raises(SourceError, match="needs AZURE_TENANT_ID, .*azure.workload.identity/use"):
        Driver(workbench, {"AZURE_CLIENT_ID": ""})("test", repository)


def test_azure_workload_identity_for_a_registry(workbench, entra, driver, start, authority, serve):
    charts = ChartRegistry()
    charts.push("team/web", "1.0.0", tarball(chart("web", "web")))
    wanted = {
        "grant_type": "access_token",
        "service": "acr",
        "access_token": "https://management.core.windows.net/.default+pod",
    }

    def handle(request):
        if request.path == "/oauth2/exchange":
            return json_reply({"refresh_token": "refresh"}) if form_of(request) == wanted else REFUSED
        if request.path.startswith("/oauth2/token"):
            return behind_login(lambda _: issue("t"), basic("00000000-0000-0000-0000-000000000000", "refresh"))(request)
        challenge = f'Bearer realm="{server.url}/oauth2/token",service="acr"'
        return charts(request) if request.authorization == "Bearer t" else (401, {"WWW-Authenticate": challenge}, b"{}")

    server = serve(handle, authority)
    repository = {"repo": f"{server.host}/team", "type": "helm", "enableOCI": True, "useAzureWorkloadIdentity": True}
    assert driver("test", repository)
    assert "Chart.yaml" in driver("files", repository, chart="web", revision="1.x")
    repo = workbench.repo()
    repo.commit(
        chart("app", dependencies=[{"name": "web", "version": "1.0.0", "repository": f"oci://{server.host}/team"}])
    )
    assert names_of(start().render(repo, "app", repos=[repository])["objects"]) == ["app-web", "app-echo"]


def test_google_credentials(workbench, driver, git_url, authority, serve):
    key, signature = workbench.dir / "google.key", workbench.dir / "jwt.sig"
    workbench.run("openssl", "genrsa", "-out", key, "2048")
    (workbench.dir / "subject").write_text(json.dumps({"id": "pod"}))

    def is_signed(jwt):
        signed, _, proof = jwt.rpartition(".")
        signature.write_bytes(base64.urlsafe_b64decode(proof + "=="))
        header, claims = (json.loads(base64.urlsafe_b64decode(part + "==")) for part in signed.split("."))
        check = ["dgst", "-sha256", "-prverify", key, "-signature", signature]
        is_valid = workbench.run("openssl", *check, stdin=signed, check=False).returncode == 0
        return is_valid and (header["kid"], claims["iss"], claims["aud"]) == ("k1", "robot@example.invalid", token_url)

    def handle(request):
        if request.path == "/impersonate":
            reply = json_reply({"accessToken": "theirs", "expireTime": "2100-01-01T00:00:00Z"})
            return reply if request.authorization == "Bearer own" else REFUSED
        form = form_of(request)
        is_known = form.get("refresh_token") == "r" or form.get("subject_token") == "pod"
        return issue("own") if is_known or is_signed(form["assertion"]) else REFUSED

    google = serve(handle, authority)
    token_url, impersonation = f"{google.url}/token", {"service_account_impersonation_url": f"{google.url}/impersonate"}
    account = {
        "type": "service_account",
        "client_email": "robot@example.invalid",
        "private_key": key.read_text(),
        "private_key_id": "k1",
        "token_uri": token_url,
    }
    source = {"file": f"{workbench.dir}/subject", "format": {"type": "json", "subject_token_field_name": "id"}}
    external = {"type": "external_account", "token_url": token_url, "credential_source": source}
    for credentials, login in [
        (account, ("robot@example.invalid", "own")),
        ({"type": "authorized_user", "refresh_token": "r", "token_uri": token_url}, ("x-access-token", "own")),
        (external | impersonation, ("x-access-token", "theirs")),
        (
            {"type": "impersonated_service_account", "source_credentials": account} | impersonation,
            ("x-access-token", "theirs"),
        ),
    ]:
        assert (
            driver("files", {"repo": git_url(basic(*login)), "gcpServiceAccountKey": json.dumps(credentials)}) == FILES
        )
    for credentials, complaint in [
        ("rubbish", "gcpServiceAccountKey: it must be JSON"),
        (account | {"private_key": "rubbish"}, "not an unencrypted RSA key"),
        (account | {"private_key_id": "k2"}, "denied: .*invalid_client"),
        (account | {"token_uri": f"http://token.localhost:{google.host.partition(':')[2]}"}, "does not use HTTPS"),
        (
            external | {"token_url": token_url.replace("127.0.0.1", "token.localhost")},
            "token_url must be at googleapis.com",
        ),
        (external | {"credential_source": {"url": google.url}}, "must name a file"),
    ]:
        with pytest.raises(SourceError, match=complaint):
            driver("files", {"repo": git_url(basic()), "gcpServiceAccountKey": json.dumps(credentials)})
