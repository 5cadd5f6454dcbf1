# `make release REGISTRY=HOST/PATH` builds, pushes and signs a release, and `make test-node` tries one on a real kubelet.
# See docs/releasing.md.

RELEASE_DIR ?= build/release
RELEASE = VERSION=$(VERSION) RELEASE_DIR="$(RELEASE_DIR)" scripts/release

.PHONY: release release-image release-index release-files test-node

release:
	@$(RELEASE) image index
release-image release-index:
	@$(RELEASE) $(@:release-%=%)

# The Dockerfile's stage `packages` runs this.
release-files: binary jsonnet sidecar-files
	@MAKE="$(MAKE)" scripts/build-deb $(VERSION) "$(RELEASE_DIR)"
	@set -e; system=linux-$$(dpkg --print-architecture); \
	    install -s $(OUT)/flotilla "$(RELEASE_DIR)/flotilla-$$system"; \
	    install $(OUT)/flotilla-cmp-server "$(RELEASE_DIR)/flotilla-cmp-server-$$system"; \
	    install -m 644 $(OUT)/flotilla-cmp-server.LICENSES "$(RELEASE_DIR)/flotilla-cmp-server-$$system.LICENSES"

# `make test-node K=chart` runs the cases whose names hold chart.
test-node:
	@$(RUN_PYTHON) -m node $(if $(K),-k "$(K)") $(if $(filter-out 0,$(HOLD)),--hold)
