# `make install` and `make uninstall` take PREFIX and DESTDIR. `make deb` leaves build/flotilla_VERSION_ARCH.deb.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^\#define FLOTILLA_VERSION "\(.*\)"/\1/p' src/base/version.h)
SHARE = $(DESTDIR)$(PREFIX)/share
PRIVATE_LIB = $(DESTDIR)$(PREFIX)/lib/flotilla
INSTALLED_BINARY = $(DESTDIR)$(PREFIX)/bin/flotilla

.PHONY: install uninstall deb version

# Only `binary`, not `all`: after `make`, `sudo make install` has nothing left to build or to fetch.
install: binary
	@install -D -m 755 $(OUT)/flotilla "$(INSTALLED_BINARY)"
	@[ ! -f $(OUT)/libgojsonnet.so ] || install -D -m 644 -t "$(PRIVATE_LIB)" $(OUT)/libgojsonnet.*
	@set -e; generate() { file="$(SHARE)/$$1"; shift; $(OUT)/flotilla "$$@" >"$$file"; }; umask 022; \
	    mkdir -p "$(SHARE)/man/man1" "$(SHARE)/bash-completion/completions" "$(SHARE)/$(ZSH_FUNCTIONS)"; \
	    generate man/man1/flotilla.1 man; \
	    generate bash-completion/completions/flotilla completion bash; \
	    generate $(ZSH_FUNCTIONS)/_flotilla completion zsh
	@rm -rf "$(SHARE)/flotilla/deploy"
	@find -L deploy -type f -exec install -D -m 644 {} "$(SHARE)/flotilla/{}" \;
	@find *.md LICENSE docs -type f -exec install -D -m 644 {} "$(SHARE)/doc/flotilla/{}" \;
	@echo "installed $(INSTALLED_BINARY)"

# Debian's zsh looks in site-functions under /usr/local only.
ZSH_FUNCTIONS = zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)

uninstall:
	rm -f "$(INSTALLED_BINARY)" "$(SHARE)/man/man1/flotilla.1" "$(SHARE)/bash-completion/completions/flotilla" \
	    "$(SHARE)/$(ZSH_FUNCTIONS)/_flotilla"
	rm -rf "$(PRIVATE_LIB)" "$(SHARE)/flotilla" "$(SHARE)/doc/flotilla"

DEB_DIR ?= build
deb:
	@scripts/install-packages build deb
	@$(MAKE) $(JOBS) binary jsonnet
	@MAKE="$(MAKE)" scripts/build-deb $(VERSION) "$(DEB_DIR)"

version:
	@echo $(VERSION)
