# `make bench` measures Flotilla beside Argo CD, and rewrites the figures in the docs. FLUX names a folder of Flux's
# controllers, to measure them too. With BENCH, which holds flags of bench/compare.py, it only prints the figures.

.PHONY: bench bench-growth bench-plugin bench-budget

bench: all
	@scripts/install-packages demo
	@FLOTILLA=build/flotilla $(RUN_PYTHON) bench/compare.py $(if $(FLUX),--flux $(FLUX)) $(or $(BENCH),--publish)

# `make bench-growth` prints its figures for docs/benchmarks.md. It needs 3 GiB in $TMPDIR.
bench-growth: all
	@scripts/install-packages demo
	@FLOTILLA=build/flotilla $(RUN_PYTHON) bench/growth.py $(BENCH)

# `make bench-plugin` and `make bench-budget` rewrite the tables of docs/plugin-inputs.md and docs/memory.md.
bench-plugin bench-budget: bench-%: all
	@scripts/install-packages test
	@FLOTILLA=build/flotilla $(RUN_PYTHON) bench/$*.py $(or $(BENCH),--publish)
