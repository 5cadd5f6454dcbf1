"""`make test-node`: what `make release` builds, installed on a real kubelet in a QEMU guest. See docs/test-node.md."""
