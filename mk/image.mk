# `make image-root DESTDIR=DIR` lays out Flotilla's part of the container image, at the paths that Argo CD's Pods call.

IMAGE_BIN = $(DESTDIR)/usr/local/bin
IMAGE_SHARE = $(DESTDIR)/usr/local/share/flotilla

.PHONY: image-root health-scripts

# `make health-scripts` puts Argo CD's scripts where the Dockerfile looks. ARGOCD_SOURCE=DIR takes them from a checkout.
health-scripts:
	@scripts/fetch-health-scripts health-scripts

# `argocd` is the static sidecar, because the init container copyutil hands that one file to other people's images.
image-root: binary jsonnet sidecar-files
	@test -n "$(DESTDIR)" || { echo "image-root needs DESTDIR: it would replace /usr/local/bin/argocd" >&2; exit 1; }
	@install -D -s -m 755 $(OUT)/flotilla "$(IMAGE_BIN)/flotilla"
	@install -m 755 $(OUT)/flotilla-cmp-server "$(IMAGE_BIN)/argocd"
	@for role in application-controller repo-server cmp-server; do ln -sf flotilla "$(IMAGE_BIN)/argocd-$$role"; done
	@install -D -m 644 $(OUT)/flotilla-cmp-server.LICENSES "$(IMAGE_SHARE)/LICENSES"
	@install -D -m 644 -t "$(DESTDIR)/usr/local/lib/flotilla" $(OUT)/libgojsonnet.*
	@install -d "$(IMAGE_SHARE)/health-scripts"
	@[ ! -d health-scripts ] || { cp -R health-scripts "$(IMAGE_SHARE)" && chmod -R a+rX "$(IMAGE_SHARE)"; }
