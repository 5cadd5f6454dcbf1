# `make image-root DESTDIR=DIR` lays out Flotilla's part of the container image, at the paths that Argo CD's Pods call.

IMAGE_BIN = $(DESTDIR)/usr/local/bin
IMAGE_SHARE = $(DESTDIR)/usr/local/share/flotilla

.PHONY: image-root

# `argocd` is the static sidecar, because the init container copyutil hands that one file to other people's images.
image-root: binary sidecar-files
	@test -n "$(DESTDIR)" || { echo "image-root needs DESTDIR: it would replace /usr/local/bin/argocd" >&2; exit 1; }
	@install -D -s -m 755 $(OUT)/flotilla "$(IMAGE_BIN)/flotilla"
	@install -m 755 $(OUT)/flotilla-cmp-server "$(IMAGE_BIN)/argocd"
	@for role in application-controller repo-server cmp-server; do ln -sf flotilla "$(IMAGE_BIN)/argocd-$$role"; done
	@install -D -m 644 $(OUT)/flotilla-cmp-server.LICENSES "$(IMAGE_SHARE)/LICENSES"
	@install -d "$(IMAGE_SHARE)/health-scripts"
	@[ ! -d health-scripts ] || { cp -R health-scripts "$(IMAGE_SHARE)" && chmod -R a+rX "$(IMAGE_SHARE)"; }
