# Without make: python bootstrap.py setup|run|test. See docs/setup.md.
PYTHON ?= python3

.PHONY: setup run test
setup:
	@"$(PYTHON)" bootstrap.py setup

run test:
	@"$(PYTHON)" bootstrap.py $@ $(ARGS)
