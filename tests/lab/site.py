"""A cluster with nothing in it, to install into as a user would, and a way to run the installed Pods as processes."""

from __future__ import annotations

import base64
import json
import re
import secrets
import shutil
from pathlib import Path
from typing import Any

from .api import resource_path
from .plane import Plane
from .process import Process, http_get
from .roles import Env, Workbench
from .tools import ROOT, folder_of, require
from .util import Json, dig, free_port, wait_for

REGISTRY = "registry.example/team"
IMAGE = f"{REGISTRY}/flotilla:" + re.findall(r'FLOTILLA_VERSION "(.*)"', (ROOT / "src/base/version.h").read_text())[0]
TOKEN_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
# The variables that lead Flotilla to where a container's volumes are here.
MOUNT_VARIABLES = {
    "/tmp": "TMPDIR",
    "/home/argocd/cmp-server/plugins": "ARGOCD_PLUGINSOCKFILEPATH",
    "/home/argocd/cmp-server/config": "FLOTILLA_CONFIG_DIR_PATH",
}


class Site(Workbench):
    """An API server with a part of the plane's etcd to itself: no CRDs, no controllers, and any name is free.

    Commands run as its administrator, in a directory that has a copy of deploy/.
    """

    def __init__(self, plane: Plane) -> None:
        super().__init__()
        require("kubectl", "helm", "kustomize")
        self.env |= {"REGISTRY": REGISTRY, "FLOTILLA_IMAGE": IMAGE}
        shutil.copytree(ROOT / "deploy", self.dir / "deploy", symlinks=True)
        self.server = plane.another_apiserver(self.dir / "apiserver")
        self.api = self.server.api
        self.server.write_kubeconfig(Path(self.env["KUBECONFIG"]), {"token": plane.token})
        self.server.start(f"--etcd-prefix=/site-{secrets.token_hex(4)}")

    def close(self) -> None:
        self.server.kill()
        super().close()

    def shell(self, script: str, env: Env | None = None) -> str:
        return self.run("bash", "-euo", "pipefail", "-c", script, cwd=self.dir, env=env, timeout=240).stdout

    def get(self, resource: str, namespace: str, name: str = "") -> Any:
        return self.api.get(resource_path(resource, namespace, name))

    def create(self, resource: str, namespace: str, body: Json) -> None:
        self.api.create(resource_path(resource, namespace), body)

    def admits(self, target: Pod, port: int, namespace: str | None, labels: dict[str, str]) -> bool:
        """Whether the NetworkPolicies let a Pod with these labels reach that port. With no namespace it is no Pod."""

        def selects(selector: Json, have: dict[str, str]) -> bool:
            return bool(selector.get("matchLabels", {}).items() <= have.items())

        def matches(peer: Json) -> bool:
            if namespace is None or "ipBlock" in peer:
                return False
            home = {"matchLabels": {"kubernetes.io/metadata.name": target.namespace}}
            return selects(peer.get("namespaceSelector", home), {"kubernetes.io/metadata.name": namespace}) and selects(
                peer.get("podSelector", {}), labels
            )

        specs = [policy["spec"] for policy in self.get("networkpolicies", target.namespace)["items"]]
        specs = [spec for spec in specs if selects(spec["podSelector"], target.labels)]
        return not specs or any(
            port in [target.port_number(entry["port"]) for entry in rule["ports"]]
            and ("from" not in rule or any(map(matches, rule["from"])))
            for spec in specs
            for rule in spec["ingress"]
        )


class Pod:
    """The Pod of a stored workload. `image` is where `make image-root` put the files of IMAGE.

    A container gets its own arguments, variables and volumes, and its account's token only if it mounts one. Ports
    become free ones on loopback, under `ports`.
    """

    def __init__(self, site: Site, image: Path, resource: str, namespace: str, name: str) -> None:
        self.site, self.image, self.namespace, self.name = site, image, namespace, name
        template = site.get(resource, namespace, name)["spec"]["template"]
        self.metadata, self.spec, self.labels = template["metadata"], template["spec"], template["metadata"]["labels"]
        self.dir = site.dir / f"{name}-{secrets.token_hex(2)}"
        self.ports: dict[int, int] = {}
        for volume in self.spec["volumes"]:
            (self.dir / volume["name"]).mkdir(parents=True)
            if source := volume.get("configMap"):
                stored = site.get("configmaps", namespace, source["name"])
                assert stored or source.get("optional"), f"{name} needs ConfigMap {source['name']}"
                for key, text in dig(stored, "data", {}).items():
                    (self.dir / volume["name"] / key).write_text(text)
        for container in self.spec.get("initContainers", []):
            if container["image"] == IMAGE:
                site.run(*self._argv(container))

    def container(self, name: str) -> Json:
        (found,) = (container for container in self.spec["containers"] if container["name"] == name)
        return dict(found)

    def port_number(self, port: int | str) -> int:
        named = {p.get("name"): p["containerPort"] for c in self.spec["containers"] for p in c.get("ports", [])}
        return int(named.get(port, port))

    def _mounts(self, container: Json) -> dict[str, str]:
        return {mount["mountPath"]: str(self.dir / mount["name"]) for mount in container.get("volumeMounts", [])}

    def _argv(self, container: Json) -> list[str]:
        argv: list[str] = container.get("command", []) + container.get("args", [])
        places = self._mounts(container)
        if container["image"] == IMAGE:
            places["/usr/local/bin"] = f"{self.image}/usr/local/bin"
            # The image has a later cp than this machine may have.
            argv = [
                word.replace("/bin/cp ", f"{folder_of('coreutils', 'cp')}/cp ") if "--update=none" in word else word
                for word in argv
            ]
            argv[0] = "/usr/local/bin/flotilla" if argv[0] == "flotilla" else argv[0]
        pattern = re.compile(r"(?<!\S)(" + "|".join(map(re.escape, places)) + r")(?=/)")
        argv = [pattern.sub(lambda match: places[match[1]], word) for word in argv]
        assert container["image"] == IMAGE or argv[0].startswith(str(self.dir)), f"{argv[0]} is not Flotilla"
        return argv

    def _value(self, entry: Json) -> str | None:
        source = entry.get("valueFrom", {})
        if field := dig(source, "fieldRef.fieldPath"):
            return str(self.metadata["annotations"][field.split("'")[1]])
        for key, resource in (("configMapKeyRef", "configmaps"), ("secretKeyRef", "secrets")):
            if reference := source.get(key):
                text = dig(self.site.get(resource, self.namespace, reference["name"]), "data", {}).get(reference["key"])
                assert text is not None or reference.get("optional"), f"{self.name} needs {json.dumps(reference)}"
                return base64.b64decode(text).decode() if text and resource == "secrets" else text
        return str(entry.get("value", ""))

    def has_token(self, name: str) -> bool:
        return self.spec.get("automountServiceAccountToken", True) or TOKEN_MOUNT in self._mounts(self.container(name))

    def _env(self, container: Json) -> Env:
        mounts = self._mounts(container)
        assert "/tmp" in mounts, "the root is read-only"
        env = {variable: mounts[path] for path, variable in MOUNT_VARIABLES.items() if path in mounts}
        for entry in container.get("env", []):
            if (value := self._value(entry)) is not None:
                env[entry["name"]] = mounts.get(value, value)
        env["FLOTILLA_HEALTH_SCRIPTS"] = f"{self.image}/usr/local/share/flotilla/health-scripts"
        env["KUBECONFIG"] = str(self.dir / f"kubeconfig-{container['name']}")
        if self.has_token(container["name"]):
            account = resource_path("serviceaccounts", self.namespace, self.spec["serviceAccountName"])
            token = self.site.api.create(f"{account}/token", {"spec": {}})["status"]["token"]
            self.site.server.write_kubeconfig(Path(env["KUBECONFIG"]), {"token": token}, self.namespace)
        return env

    def start(self, name: str, *flags: Any) -> Process:
        """Start a container, and wait until its probes pass. Its last port is taken for the one that has metrics."""
        container = self.container(name)
        declared = [port["containerPort"] for port in container.get("ports", [])] or [0]
        self.ports |= {port: free_port() for port in declared}
        listen = ["--metrics-address=127.0.0.1", f"--metrics-port={self.ports[declared[-1]]}"]
        if len(declared) > 1:
            listen += ["--address=127.0.0.1", f"--port={self.ports[declared[0]]}"]
        argv = [*self._argv(container), *listen, *flags]
        process = self.site.start(f"{self.dir.name}-{name}", argv, self._env(container))
        process.under_test, process.metrics_port = True, self.ports[declared[-1]]

        probes = [container[kind]["httpGet"] for kind in ("livenessProbe", "readinessProbe") if kind in container]

        def probes_pass() -> bool:
            try:
                return process.has_metrics() and all(
                    http_get(self.ports[self.port_number(probe["port"])], probe["path"]) for probe in probes
                )
            except OSError:
                return False

        process.wait_until(probes_pass)
        return process

    def route(self, address: str, target: Pod) -> str:
        """Where SERVICE:PORT is here, provided that the Service leads to the target and its policies admit this Pod."""
        name, _, number = address.partition(":")
        service = self.site.get("services", self.namespace, name)["spec"]
        assert service["selector"].items() <= target.labels.items()
        (port,) = (entry["targetPort"] for entry in service["ports"] if entry["port"] == int(number))
        port = target.port_number(port)
        assert self.site.admits(target, port, self.namespace, self.labels)
        return f"127.0.0.1:{target.ports[port]}"

    def wait_for_socket(self, plugin: str) -> None:
        wait_for(f"{plugin}.sock", (self.dir / "plugins" / f"{plugin}.sock").exists)
