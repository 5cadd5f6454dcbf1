# `make fuzz` runs each tests/fuzz/NAME_fuzz.c under libFuzzer for ten minutes; `make fuzz-yaml SECONDS=60` runs one.
# A finding is left in build/fuzz. Once fixed it belongs in tests/fuzz/inputs/NAME, which `make test` replays.

FUZZ_NAMES := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_REPLAYS := $(FUZZ_NAMES:%=$(OUT)/tests/replay/%)

.PHONY: fuzz fuzzers fuzzer-programs

$(OUT)/tests/replay/%: $(OUT)/obj/tests/fuzz/%_fuzz.o $(OUT)/obj/tests/fuzz/replay.o $(OUT)/libtestsupport.a $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) $(LIBS) -lcmocka
unit-programs: $(if $(T),,$(FUZZ_REPLAYS))

$(OUT)/%-fuzzer: $(OUT)/obj/tests/fuzz/%_fuzz.o $(ARCHIVE)
	@$(LINK) -fsanitize=fuzzer $(LIBS)
fuzzer-programs: $(FUZZ_NAMES:%=$(OUT)/%-fuzzer)

fuzzers:
	@scripts/install-packages build fuzz
	@$(MAKE) $(JOBS) VARIANT=fuzz CC=clang fuzzer-programs

fuzz: $(FUZZ_NAMES:%=fuzz-%)
fuzz-%: fuzzers
	@mkdir -p $(OUT_fuzz)/corpus/$*
	$(OUT_fuzz)/$*-fuzzer -max_total_time=$(or $(SECONDS),600) -timeout=20 -verbosity=0 -print_final_stats=1 \
	    -artifact_prefix=$(OUT_fuzz)/$*- $(OUT_fuzz)/corpus/$* tests/fuzz/inputs/$*
