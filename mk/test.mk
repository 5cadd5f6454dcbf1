# tests/unit/NAME_test.c is a cmocka program, and tests/drivers/NAME.c a program that end-to-end tests run.
# Any other C file in tests/unit is support code that all of them may use.

UNIT_TESTS := $(patsubst %.c,$(OUT)/%,$(wildcard tests/unit/$(T)*_test.c))
DRIVERS := $(patsubst %.c,$(OUT)/%,$(wildcard tests/drivers/*.c))
TEST_SUPPORT := $(patsubst %.c,$(OUT)/obj/%.o,$(filter-out %_test.c,$(wildcard tests/unit/*.c)))

.PHONY: test demo unit unit-programs drivers driver-programs

$(OUT)/obj/tests/%.o: SOURCE_FLAGS += -Itests

$(OUT)/libtestsupport.a: $(TEST_SUPPORT)
	@rm -f $@ && $(AR) rcsT $@ $^

$(OUT)/tests/%: $(OUT)/obj/tests/%.o $(OUT)/libtestsupport.a $(ARCHIVE)
	@mkdir -p $(@D)
	@$(LINK) $(LIBS) -lcmocka

unit-programs: $(UNIT_TESTS)
driver-programs: $(DRIVERS)

# `make unit T=glob` runs the unit tests whose names start with glob.
unit:
	@$(MAKE) $(JOBS) VARIANT=dev unit-programs
	@for program in $(UNIT_TESTS:$(OUT)/%=$(OUT_dev)/%); do $$program || exit 1; done

drivers:
	@$(MAKE) $(JOBS) VARIANT=dev driver-programs

test:
	@scripts/install-packages build demo test
	@$(MAKE) $(JOBS) VARIANT=dev binary unit-programs driver-programs
	@$(MAKE) $(JOBS) VARIANT=release binary sidecar-files
	@$(RUN_PYTHON) scripts/run_tests.py $(UNIT_TESTS:$(OUT)/%=$(OUT_dev)/%)

demo: all
	@scripts/install-packages demo
	@FLOTILLA=build/flotilla $(RUN_PYTHON) scripts/demo.py $(if $(filter-out 0,$(HOLD)),--hold)
