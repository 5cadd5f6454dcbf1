# `make configuration` rewrites the tables of docs/configuration.md from the flag tables.

.PHONY: configuration

configuration:
	@$(MAKE) $(JOBS) VARIANT=dev $(OUT_dev)/tests/drivers/flags
	@$(RUN_PYTHON) scripts/configuration_page.py
