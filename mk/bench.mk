# `make bench` measures Flotilla beside Argo CD, and rewrites the figures in the docs. With BENCH, which holds flags of
# bench/compare.py, it only prints them.

.PHONY: bench

bench: all
	@scripts/install-packages demo
	@FLOTILLA=build/flotilla $(RUN_PYTHON) bench/compare.py $(or $(BENCH),--publish)
