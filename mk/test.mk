# tests/unit/NAME_test.c is a cmocka program, and tests/drivers/NAME.c a program that end-to-end tests run.
# Any other C file in tests/unit is support code that all of them may use.

UNIT_TESTS := $(patsubst %.c,$(OUT)/%,$(wildcard tests/unit/$(T)*_test.c))
DRIVERS := $(patsubst %.c,$(OUT)/%,$(wildcard tests/drivers/*.c))
TEST_SUPPORT := $(patsubst %.c,$(OUT)/obj/%.o,$(filter-out %_test.c,$(wildcard tests/unit/*.c)))

.PHONY: test test-programs test-threads demo chaos unit unit-programs drivers driver-programs

$(OUT)/obj/tests/%.o: SOURCE_FLAGS += -Itests

$(OUT)/libtestsupport.a: $(TEST_SUPPORT)
	@rm -f $@ && $(AR) rcsT $@ $^

$(OUT)/tests/%: $(OUT)/obj/tests/%.o $(OUT)/libtestsupport.a $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) $(LIBS) -lcmocka

unit-programs: $(UNIT_TESTS)
driver-programs: $(DRIVERS) $(OUT)/tests/drivers/libgojsonnet.so

# `make unit T=glob` runs the unit tests whose names start with glob.
unit:
	@$(MAKE) $(JOBS) VARIANT=dev unit-programs
	@for program in $(UNIT_TESTS:$(OUT)/%=$(OUT_dev)/%); do $$program || exit 1; done

drivers:
	@$(MAKE) $(JOBS) VARIANT=dev driver-programs

test-programs:
	@scripts/install-packages build demo test deb
	@$(MAKE) $(JOBS) VARIANT=dev binary jsonnet unit-programs driver-programs
	@$(MAKE) $(JOBS) VARIANT=release binary jsonnet sidecar-files

test: test-programs
	@$(RUN_PYTHON) scripts/run_tests.py $(patsubst $(OUT)/%,$(OUT_dev)/%,$(UNIT_TESTS) $(FUZZ_REPLAYS))

# The end-to-end tests under ThreadSanitizer.
test-threads: test-programs
	@$(MAKE) $(JOBS) VARIANT=tsan binary jsonnet driver-programs
	@FLOTILLA=$(OUT_tsan)/flotilla $(RUN_PYTHON) scripts/run_tests.py

demo:
	@scripts/install-packages build demo
	@$(MAKE) all
	@FLOTILLA=build/flotilla $(RUN_PYTHON) scripts/demo.py $(if $(filter-out 0,$(HOLD)),--hold)

# `make chaos SEED=2 MINUTES=5` commits while things break, and checks the promises. See docs/robustness.md.
chaos:
	@scripts/install-packages build demo
	@$(MAKE) all
	@FLOTILLA=build/flotilla $(RUN_PYTHON) -m chaos --seed $(or $(SEED),1) --minutes $(or $(MINUTES),30)
