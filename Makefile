# `make` builds build/flotilla, `make demo` shows it at work, `make test` runs every test.
# VARIANT picks a build: release (build/), dev (build/dev, ASan and UBSan), tsan (build/tsan) or fuzz (build/fuzz).

VARIANT ?= release
PYTHON ?= /usr/bin/python3
RUN_PYTHON = PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 exec $(PYTHON)
MAKEFLAGS += --no-print-directory
.DEFAULT_GOAL := all

LIBRARIES := libevent_core libevent_extra libevent_openssl libcurl openssl libnghttp2 jansson yaml-0.1 libgit2 libarchive \
             libxxhash lua5.1 hiredis libprotobuf-c zlib libpcre2-8
GENERATED := build/gen
LIBRARY_CFLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I $(LIBRARIES) 2>/dev/null))
SOURCE_FLAGS := -std=gnu17 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -Isrc -isystem $(GENERATED) $(LIBRARY_CFLAGS)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat-security -Wvla -Wno-missing-field-initializers $(WERROR)
LIBS = -Wl,--as-needed $(shell pkg-config --libs $(LIBRARIES)) -ljq -lm -ldl -pthread

OUT_release := build
FLAGS_release := -O2 -g -fPIE -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 \
                 -ffunction-sections -fdata-sections
LINK_release := -pie -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections
OUT_dev := build/dev
FLAGS_dev := -O0 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
OUT_tsan := build/tsan
FLAGS_tsan := -O1 -g -fsanitize=thread
OUT_fuzz := build/fuzz
FLAGS_fuzz := -O1 -g -Wno-unused-variable -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
OUT := $(OUT_$(VARIANT))

CCACHE := $(if $(shell command -v ccache),CCACHE_BASEDIR=$(CURDIR) CCACHE_NOHASHDIR=1 ccache)
COMPILE = $(CCACHE) $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(FLAGS_$(VARIANT)) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@
LINK = $(CC) $(FLAGS_$(VARIANT)) $(LINK_$(VARIANT)) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) -o $@

PROTO_SOURCES := $(patsubst proto/%.proto,$(GENERATED)/%.pb-c.c,$(wildcard proto/*.proto))
SOURCES := $(filter-out %main.c,$(wildcard src/*/*.c))
OBJECTS := $(patsubst %.c,$(OUT)/obj/%.o,$(SOURCES) $(PROTO_SOURCES))
ARCHIVE := $(OUT)/libflotilla.a

.PHONY: all binary dev deps check-deps lint clean source-flags generated
.SECONDARY:

all: check-deps
	@$(MAKE) $(JOBS) binary optional-jsonnet
binary: $(OUT)/flotilla
dev:
	@$(MAKE) VARIANT=dev binary optional-jsonnet
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

deps:
	@scripts/install-packages build
check-deps:
	@scripts/install-packages --check build

$(OUT)/flotilla: $(OUT)/obj/src/cli/main.o $(ARCHIVE)
	@echo "link $@"
	@$(LINK) $(LIBS)

$(ARCHIVE): $(OBJECTS)
	@rm -f $@ && $(AR) rcsT $@ $^

$(OUT)/obj/%.o: %.c | generated
	@mkdir -p $(@D)
	@$(COMPILE)

generated: $(PROTO_SOURCES)
$(GENERATED)/%.pb-c.c: proto/%.proto $(wildcard proto/*.proto)
	@mkdir -p $(@D)
	@protoc-c -Iproto --c_out=$(GENERATED) $<

source-flags: generated
	@echo $(SOURCE_FLAGS) -Itests

lint:
	@scripts/lint

clean:
	rm -rf build

include $(wildcard mk/*.mk)
-include $(shell find $(OUT)/obj -name '*.d' 2>/dev/null)
