# `make jsonnet` puts go-jsonnet's library beside the program, where that looks for it.

JSONNET_LIBRARY := $(OUT)/libgojsonnet.so

.PHONY: jsonnet optional-jsonnet

jsonnet: $(JSONNET_LIBRARY)
%/libgojsonnet.so: jsonnet/go.mod jsonnet/go.sum scripts/build-jsonnet
	@scripts/build-jsonnet $*

# Everything else works without it, so a machine that has no Go can still build Flotilla.
optional-jsonnet:
	@$(MAKE) -s jsonnet || echo 'Flotilla is built without Jsonnet. `make jsonnet` adds it.' >&2
