# Without make: python bootstrap.py setup|run|test|lowest. See docs/setup.md.
PYTHON ?= python3

.PHONY: setup run test lowest gpu-check
setup:
	@"$(PYTHON)" bootstrap.py setup

run test lowest:
	@"$(PYTHON)" bootstrap.py $@ $(ARGS)

# With no set-up: in .venv if there is one, and else in any Python that has torch, timm and h5py.
gpu-check:
	@PYTHONPATH=pipeline TQDM_DISABLE=1 "$(or $(wildcard .venv/bin/python),$(PYTHON))" -m benchmarks.gpu_check $(ARGS)
