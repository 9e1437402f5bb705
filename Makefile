# Without make: python bootstrap.py setup|run|test|lowest. See docs/setup.md.
PYTHON ?= python3

.PHONY: setup run test lowest
setup:
	@"$(PYTHON)" bootstrap.py setup

run test lowest:
	@"$(PYTHON)" bootstrap.py $@ $(ARGS)
