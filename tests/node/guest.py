"""The guest: Debian 12's kernel, containerd and runc, under QEMU. guest/ has its init and its settings."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from lab import Process, tool

from .cache import HERE, cached, make_disk, run, say

PACKAGES = "linux-image-cloud-amd64,tiny-initramfs,kmod,mount,iproute2,iptables,conntrack"
PACKAGES += ",containerd,runc,containernetworking-plugins"
MODULES = "--include-modules=virtio_pci,virtio_blk"
INIT = "#!/bin/sh\nmount -o ro /dev/vdc /mnt && exec /mnt/init\n"
# For an emulated guest: tsc=reliable keeps it from a slow clock, and norandmaps lets QEMU reuse translated code.
KERNEL_FLAGS = "root=/dev/vda rw console=ttyS0 quiet panic=-1 tsc=reliable mitigations=off init_on_alloc=0 nowatchdog"
KERNEL_FLAGS += " cryptomgr.notests apparmor=0 audit=0 norandmaps"
BOOTED = "the guest has booted"


def system() -> Path:
    """A folder with the guest's files in root/, and the same as root.ext4."""

    def make(folder: Path) -> None:
        root = folder / "root"
        run("mmdebstrap", "--variant=essential", f"--include={PACKAGES}", "bookworm", root)
        (root / "sbin/init").write_text(INIT)
        (root / "sbin/init").chmod(0o755)
        # Left to itself, tiny-initramfs takes the modules that this machine needs.
        (version,) = os.listdir(root / "lib/modules")
        run("chroot", root, "mktirfs", "-o", "/initrd", "-m", "no", "-M", "no", MODULES, version)
        shutil.copy(root / f"boot/vmlinuz-{version}", root / "kernel")
        make_disk(root, folder / "root.ext4", "16G")

    return cached("guest", [PACKAGES, INIT, MODULES], make)


def boot(folder: Path, images: Path, credentials: list[Path]) -> Process:
    """Boots on the device tap0, with KVM if that works. What the guest writes to its disks ends with it."""
    files = shutil.copytree(HERE / "guest", folder / "guest")
    for path in [*credentials, Path(tool("kubelet")), Path(tool("kube-proxy"))]:
        shutil.copy(path, files)
    make_disk(files, folder / "settings.ext4", "512M")
    shutil.rmtree(files)

    base = system()
    argv = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio", "-m", "4096"]
    argv += ["-smp", os.environ.get("NODE_CPUS", "1"), "-device", "virtio-rng-pci"]
    argv += ["-kernel", f"{base}/root/kernel", "-initrd", f"{base}/root/initrd", "-append", KERNEL_FLAGS]
    argv += ["-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no"]
    argv += ["-device", "virtio-net-pci,netdev=net,romfile="]
    for disk in base / "root.ext4", images, folder / "settings.ext4":
        argv += ["-drive", f"file={disk},format=raw,if=virtio,snapshot=on"]

    def attempt(flags: list[str], timeout: int) -> Process:
        qemu = Process(argv + flags, {"PATH": os.environ["PATH"], "TMPDIR": str(folder)}, folder / "guest.log")
        try:
            qemu.wait_for_log(BOOTED, timeout)
        except (RuntimeError, TimeoutError):
            qemu.kill()
            raise
        return qemu

    try:
        # Inside another virtual machine, /dev/kvm can exist and yet hang every guest.
        qemu = attempt(["-accel", "kvm", "-cpu", "host"], 20)
        say("the guest runs with KVM")
        return qemu
    except (RuntimeError, TimeoutError) as error:
        say(f"the guest is emulated, since it did not boot with KVM ({error})")
        return attempt(["-accel", "tcg,tb-size=1024", "-cpu", "qemu64"], 900)
