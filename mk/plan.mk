# `make bench-plan` prints the figures of docs/plan.md.

.PHONY: bench-plan

bench-plan: all
	@scripts/install-packages demo
	@FLOTILLA=build/flotilla $(RUN_PYTHON) bench/plan.py $(BENCH)
