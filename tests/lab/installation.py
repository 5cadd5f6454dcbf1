"""One Argo CD installation on a plane: its namespace, settings, Projects and Applications."""

from __future__ import annotations

import contextlib
import json
import secrets
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from .api import CLUSTER_SCOPED, LINK_ERRORS, Api, ApiError, Follower, resource_path
from .apiserver import ApiServer
from .audit import AuditEvent, AuditReader
from .plane import Plane
from .repo import Repo
from .roles import Workbench
from .tools import argocd_install
from .util import Json, dig, wait_for

IN_CLUSTER = "https://kubernetes.default.svc"
PART_OF = {"app.kubernetes.io/part-of": "argocd"}
ENGINE_ACCOUNT = "engine"


class Lab(Workbench):
    """`ns` is the Argo CD namespace, `dest` the usual destination, and `apps` a live view of the Applications.

    `api` is the administrator. Whatever is started or run here is the service account `engine`, a cluster-admin,
    and is recorded in the audit log. With alone=True names get no suffix and there is no installationID.
    """

    def __init__(self, plane: Plane, *, alone: bool = False) -> None:
        super().__init__()
        self.plane, self.id = plane, "" if alone else secrets.token_hex(3)
        self.ns, self.kubeconfig = self.unique("argocd"), Path(self.env["KUBECONFIG"])
        self.apps: dict[str, Json] = {}
        self._closers: list[Callable[[], None]] = []
        self._audit = AuditReader(plane.audit_dir, self.ns)
        self._install()

    @property
    def api(self) -> Api:
        return self.plane.api

    def _install(self) -> None:
        self.namespace("argocd")
        if real := argocd_install():
            self.api.apply(self.path("configmaps", "argocd-cm", self.ns), (real / "argocd-cm.yaml").read_text())
        else:
            self.create("configmaps", {"metadata": {"name": "argocd-cm", "labels": PART_OF}}, self.ns)
        if self.id:
            self.settings({"installationID": self.id})
        self.secret("argocd-secret", {"server.secretkey": secrets.token_hex(16)})
        self.project("default")
        self.token = self.service_account(ENGINE_ACCOUNT, "cluster-admin")
        self.plane.apiserver.write_kubeconfig(self.kubeconfig, {"token": self.token}, self.ns)
        self.follow(self.path("applications"), self._remember_app)

    def _remember_app(self, event: str, app: Json) -> None:
        if event == "DELETED":
            self.apps.pop(app["metadata"]["name"], None)
        else:
            self.apps[app["metadata"]["name"]] = app

    def close(self) -> None:
        for closer in self._closers:
            closer()
        if self.id:
            with contextlib.suppress(*LINK_ERRORS):
                self._remove_objects()
        super().close()

    def _remove_objects(self) -> None:
        """What is left would slow every later engine, which lists the whole cluster."""
        for app in self.items("applications"):
            if app["metadata"].get("finalizers"):
                with contextlib.suppress(ApiError):
                    self.patch("applications", app["metadata"]["name"], {"metadata": {"finalizers": None}})
        for resource in sorted(CLUSTER_SCOPED):
            for name in self.api.names(self.path(resource)):
                if self.id in name:
                    self.delete(resource, name)

    # Names and plain objects. A resource is a plural such as "configmaps"; for other kinds use `api`.

    def unique(self, name: str) -> str:
        """A name for this lab alone. Objects of api.CLUSTER_SCOPED kinds that contain it end with the lab."""
        return f"{name}-{self.id}" if self.id else name

    def namespace(self, name: str) -> str:
        """Create the namespace unique(name), and return that name."""
        self.create("namespaces", {"metadata": {"name": self.unique(name)}})
        return self.unique(name)

    @cached_property
    def dest(self) -> str:
        return self.namespace("dest")

    def path(self, resource: str, name: str = "", namespace: str | None = None) -> str:
        """The namespace defaults to `ns` for Argo CD's kinds and Leases, and to `dest` for the rest."""
        if namespace is None and resource not in CLUSTER_SCOPED:
            namespace = self.ns if resource in ("applications", "appprojects", "leases") else self.dest
        return resource_path(resource, namespace or "", name)

    def get(self, resource: str, name: str, namespace: str | None = None) -> Any:
        """The object, or None."""
        return self.api.get(self.path(resource, name, namespace))

    def items(self, resource: str, namespace: str | None = None) -> Any:
        return self.api.get(self.path(resource, "", namespace))["items"]

    def create(self, resource: str, body: Json | str, namespace: str | None = None) -> Any:
        return self.api.call("POST", self.path(resource, "", namespace), body)

    def patch(self, resource: str, name: str, body: Json, namespace: str | None = None) -> Any:
        return self.api.merge(self.path(resource, name, namespace), body)

    def delete(self, resource: str, name: str, namespace: str | None = None) -> Any:
        return self.api.delete(self.path(resource, name, namespace))

    def follow(self, collection: str, on_event: Callable[[str, Json], None]) -> None:
        self._closers.append(Follower(self.api, collection, on_event).stop)

    # Identities and API servers

    def service_account(self, name: str, cluster_role: str | None = None) -> str:
        """Create a service account in `ns`, and return a token for it."""
        self.create("serviceaccounts", {"metadata": {"name": name}}, self.ns)
        if cluster_role:
            self.create(
                "clusterrolebindings",
                {
                    "metadata": {"name": self.unique(f"lab-{name}")},
                    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": cluster_role},
                    "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.ns}],
                },
            )
        reply = self.api.create(
            self.path("serviceaccounts", name, self.ns) + "/token", {"spec": {"expirationSeconds": 7 * 86400}}
        )
        return str(reply["status"]["token"])

    def second_apiserver(self, *flags: Any) -> ApiServer:
        """Another API server on the same etcd. It is this lab's own, so it may be killed even on a shared plane."""
        server = self.plane.another_apiserver(self.dir / f"apiserver-{len(self._closers)}")
        self._closers.append(server.kill)
        server.start(*flags)
        return server

    def env_for(self, server: ApiServer | None = None, token: str | None = None) -> dict[str, str]:
        """The env argument that points a role at another API server, or makes it someone else."""
        path = self.dir / f"kubeconfig-{secrets.token_hex(3)}"
        (server or self.plane.apiserver).write_kubeconfig(path, {"token": token or self.token}, self.ns)
        return {"KUBECONFIG": str(path)}

    def requests(self, since: float = 0) -> list[AuditEvent]:
        """The AuditEvents of this lab's service accounts, oldest first. since is a time.time()."""
        return [event for event in self._audit.events() if event.time >= since]

    def writes(self, since: float = 0) -> list[AuditEvent]:
        """Those requests that changed something, Leases aside."""
        return [event for event in self.requests(since) if event.is_write and event.ok and event.resource != "leases"]

    # Argo CD's objects

    def settings(self, data: dict[str, str | None]) -> None:
        """Set keys of argocd-cm; None removes one."""
        self.patch("configmaps", "argocd-cm", {"data": data}, self.ns)

    def secret(self, name: str, data: dict[str, str], secret_type: str | None = None) -> None:
        """A Secret in `ns`. secret_type is "repository", "repo-creds" or "cluster"."""
        labels = PART_OF | ({"argocd.argoproj.io/secret-type": secret_type} if secret_type else {})
        self.create("secrets", {"metadata": {"name": name, "labels": labels}, "stringData": data}, self.ns)

    def project(self, name: str, **spec: Any) -> None:
        """Create a Project that allows everything that spec does not restrict."""
        self.create(
            "appprojects",
            {
                "apiVersion": "argoproj.io/v1alpha1",
                "kind": "AppProject",
                "metadata": {"name": name},
                "spec": {
                    "sourceRepos": ["*"],
                    "destinations": [{"server": "*", "namespace": "*"}],
                    "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
                }
                | spec,
            },
        )

    def app(
        self,
        name: str,
        repo: Repo,
        path: str,
        namespace: str | None = None,
        source: Json | None = None,
        options: Iterable[str] = (),
        metadata: Json | None = None,
        automated: bool = True,
        **spec: Any,
    ) -> None:
        """Create an Application that syncs, prunes and heals by itself. A spec field set to None is left out."""
        policy: Json = {"automated": {"prune": True, "selfHeal": True}} if automated else {}
        fields = {
            "project": "default",
            "source": {"repoURL": repo.url, "path": path, "targetRevision": "main"} | (source or {}),
            "destination": {"server": IN_CLUSTER, "namespace": namespace or self.dest},
            "syncPolicy": policy | {"syncOptions": [*options]},
        } | spec
        self.create(
            "applications",
            {
                "apiVersion": "argoproj.io/v1alpha1",
                "kind": "Application",
                "metadata": {"name": name} | (metadata or {}),
                "spec": {key: value for key, value in fields.items() if value is not None},
            },
        )

    def refresh(self, name: str, kind: str = "normal") -> None:
        """Ask for a refresh, as Argo CD's webhook handler does."""
        self.patch("applications", name, {"metadata": {"annotations": {"argocd.argoproj.io/refresh": kind}}})

    def sync(self, name: str, **sync: Any) -> None:
        """Ask for a sync, as `argocd app sync` does. The arguments are the fields of operation.sync."""
        self.patch(
            "applications",
            name,
            {"operation": {"initiatedBy": {"username": "lab"}, "sync": sync}, "status": {"operationState": None}},
        )

    def status(self, name: str, path: str, default: Any = None) -> Any:
        """A field of an Application's status, such as "sync.status"."""
        return dig(self.apps.get(name), f"status.{path}", default)

    def conditions(self, name: str) -> dict[str, str]:
        """The message of each condition, by type."""
        return {c["type"]: c["message"] for c in self.status(name, "conditions") or []}

    def settled(self, name: str, revision: str | None = None) -> bool:
        app = self.apps.get(name, {})
        return (
            dig(app, "status.sync.status") == "Synced"
            and dig(app, "status.health.status") == "Healthy"
            and "operation" not in app
            and revision in (None, dig(app, "status.sync.revision"))
        )

    def wait_settled(self, name: str, revision: str | None = None, timeout: float = 90) -> None:
        self.wait(f"{name} Synced and Healthy", lambda: self.settled(name, revision), timeout)

    def wait(self, what: str, check: Callable[[], Any], timeout: float = 90) -> Any:
        """As wait_for, but gives up at once when a Flotilla process crashes."""

        def guarded() -> Any:
            for process in self.processes:
                if process.under_test and (process.popen.poll() or 0) not in (0, -9) and (fault := process.fault()):
                    raise RuntimeError(fault)
            return check()

        return wait_for(what, guarded, timeout)

    def logs(self, lines: int = 60) -> dict[str, str]:
        statuses = [f"{name}: {json.dumps(app.get('status'))[:2500]}" for name, app in sorted(self.apps.items())[:6]]
        return super().logs(lines) | {"Applications": "\n".join(statuses)}
