# `make sidecar` builds flotilla-cmp-server, which is linked statically so that it starts in any image, and beside it the
# licences of what it links.

SIDECAR_LIBS := -larchive -lz -levent_openssl -levent_extra -levent_core -lssl -lcrypto -lnghttp2 -lprotobuf-c -ljansson \
                -lyaml -lxxhash -lpcre2-8 -lm -pthread
SIDECAR_PACKAGES := libarchive-dev zlib1g-dev libevent-dev libssl-dev libnghttp2-dev libprotobuf-c-dev libjansson-dev \
                    libyaml-dev libxxhash-dev libpcre2-dev libc6-dev
SIDECAR_COMMON_LICENCES := Apache-2.0 LGPL-2.1

.PHONY: sidecar sidecar-files

sidecar: check-deps
	@$(MAKE) $(JOBS) VARIANT=release sidecar-files
sidecar-files: $(OUT)/flotilla-cmp-server $(OUT)/flotilla-cmp-server.LICENSES

# The linker warns of each function that could load a name-service plugin. Files and DNS, all we use, are built in.
$(OUT)/flotilla-cmp-server: $(OUT)/obj/src/cli/sidecar_main.o $(ARCHIVE)
	@echo "link $@"
	@$(CC) -static-pie -s -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections $(LDFLAGS) $^ $(SIDECAR_LIBS) -o $@ 2>$@.log \
	    || { cat $@.log >&2; exit 1; }
	@rm $@.log

$(OUT)/flotilla-cmp-server.LICENSES: LICENSE mk/sidecar.mk
	@mkdir -p $(@D)
	@tail -v -n +1 LICENSE $(SIDECAR_PACKAGES:%=/usr/share/doc/%/copyright) \
	    $(SIDECAR_COMMON_LICENCES:%=/usr/share/common-licenses/%) >$@.new
	@mv $@.new $@
