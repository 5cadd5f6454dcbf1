#!/usr/bin/python3
"""What the dashboard and `flotilla status` cost with a large fleet.

Needs `make` and Chromium, and no cluster: a stand-in API server lists the Applications to a shadow, which skips them.
"""

import argparse
import http.server
import json
import os
import statistics
import sys
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lab import ROOT, Json, Workbench, free_port, listening
from lab.browser import Browser
from lab.process import http_get

ROUNDS = 21
REDRAW = """(async () => {
  const fleet = await import("./fleet.js"), state = await (await fetch("state.json")).json(), times = [];
  fleet.absorb(state);
  delete state.applications;
  for (let i = 0; i < 21; i++) {
    const began = performance.now();
    fleet.absorb(state);
    fleet.draw();
    document.querySelector("canvas").getContext("2d").getImageData(0, 0, 1, 1);
    times.push(performance.now() - began);
  }
  return times;
})()"""


def application(n: int) -> Json:
    annotations = {"argocd.argoproj.io/skip-reconcile": "true"}
    names = {"name": f"service-{n}", "namespace": "argocd", "uid": f"uid-{n}", "resourceVersion": "1"}
    sync, health = "Synced" if n % 37 else "OutOfSync", "Healthy" if n % 211 else "Degraded"
    status = {"sync": {"status": sync}, "health": {"status": health}}
    return {"metadata": names | {"annotations": annotations}, "spec": {"project": f"team-{n % 40}"}, "status": status}


def serve_fleet(count: int) -> int:
    applications = json.dumps([application(n) for n in range(count)])

    class Api(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            if "watch=" in self.path:
                self.rfile.read()
            else:
                items = applications if "/applications" in self.path else "[]"
                self.wfile.write(f'{{"metadata": {{"resourceVersion": "1"}}, "items": {items}}}'.encode())

        def log_message(self, *_: object) -> None:
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def report_reply(title: str, port: int, path: str) -> None:
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        size = len(http_get(port, path))
        times.append(time.perf_counter() - began)
    print(f"{title}: {size / 1000:.0f} kB in {statistics.median(times) * 1000:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--applications", type=int, default=10_000)
    parser.add_argument("--screenshot", type=Path)
    options = parser.parse_args()
    os.environ.setdefault("FLOTILLA", str(ROOT / "build/flotilla"))
    with Workbench() as bench:
        port, cluster = (
            free_port(),
            ["--server", f"http://127.0.0.1:{serve_fleet(options.applications)}", "-n", "argocd"],
        )
        shadow = bench.up("--shadow", "--dashboard-address", f"127.0.0.1:{port}", *cluster)
        shadow.wait_for_log(f"found {options.applications} Applications")
        shadow.wait_until(lambda: listening(port))
        report_reply("first reply", port, "/state.json")
        version = json.loads(http_get(port, "/state.json"))["fleetVersion"]
        report_reply("later replies", port, f"/state.json?fleetVersion={version}")
        began = time.perf_counter()
        bench.flotilla("status", *cluster)
        print(f"flotilla status: {time.perf_counter() - began:.2f} s")
        browser = Browser(bench.dir, bench.env)
        try:
            browser.open(f"http://127.0.0.1:{port}/")
            browser.wait_for_text(".shard", f"{options.applications:,} Applications")
            print(f"redrawing the map: {statistics.median(browser.evaluate(REDRAW)):.1f} ms")
            if options.screenshot:
                browser.screenshot(options.screenshot)
        finally:
            browser.close()


if __name__ == "__main__":
    main()
