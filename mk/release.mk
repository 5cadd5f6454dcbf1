# `make release REGISTRY=HOST/PATH` builds, pushes and signs a release. See docs/releasing.md.

RELEASE_DIR ?= build/release
RELEASE = VERSION=$(VERSION) RELEASE_DIR="$(RELEASE_DIR)" scripts/release

.PHONY: release release-image release-index release-files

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
