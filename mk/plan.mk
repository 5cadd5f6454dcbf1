# `make bench-plan` prints its figures for docs/benchmarks.md.

.PHONY: bench-plan

bench-plan: all
	@scripts/install-packages demo
	@FLOTILLA=build/flotilla $(RUN_PYTHON) bench/plan.py $(BENCH)
