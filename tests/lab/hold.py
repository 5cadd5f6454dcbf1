"""python3 -m lab.hold DIR: keep a control plane up until SIGTERM, for runs with FLOTILLA_TEST_PLANE=DIR."""

import argparse
import signal
import sys
from pathlib import Path

from .plane import Plane


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="absent or empty")
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.iterdir()):
        parser.error(f"{directory} is not empty")
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with Plane(directory) as plane:
        print(f"export FLOTILLA_TEST_PLANE={plane.dir} KUBECONFIG={plane.kubeconfig}", flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
