# `make test-node` installs a release on a real kubelet, in a QEMU guest. See docs/test-node.md.

.PHONY: test-node

test-node:
	@scripts/install-packages demo node
	@$(RUN_PYTHON) -m node $(if $(filter-out 0,$(HOLD)),--hold) $(if $(filter-out 0,$(ATTACH)),--attach) $(if $(K),-k '$(K)')
