# Each target installs what it lacks under .tools/, and says so.
PYTHON := .tools/python/bin/python
# Give a Python that already has PyTorch for CUDA, transformers and pytest, to save their download.
GPU_PYTHON ?= .tools/python-cuda/bin/python
UCX_PERFTEST ?= .tools/ucx/bin/ucx_perftest
JAR := target/kvferry.jar
VERSUS_UCX := benchmarks/versus_ucx.py --ucx-perftest $(UCX_PERFTEST)
export PYTHONPATH := $(CURDIR)/python:$(CURDIR)/tools

.PHONY: build demo test test-java test-system-libfabric lint-python test-python test-gpu bench bench-gpu format clean
.PHONY: python gpu-python ucx
.NOTPARALLEL:

build:
	@tools/setup build
	@$(MAKE) --no-print-directory $(JAR)

$(JAR): pom.xml $(shell find src/main native)
	./mvnw --quiet package -Dmaven.test.skip
	@touch $@

demo: build
	bin/kvferry demo

test: lint-python test-java test-python

test-java:
	./mvnw spotless:check package

# The same transfers, with the headers and library of the system's libfabric-dev.
SYSTEM_LIBFABRIC = $(shell pkg-config --modversion libfabric | cut -d. -f1,2)
test-system-libfabric:
	./mvnw test -Dtest='TransferTest,PackedPathTest' -Dlibfabric.headers=/usr/include -Dlibfabric.library=libfabric.so.1 \
		-Dlibfabric.headers.version=$(SYSTEM_LIBFABRIC) -Dlibfabric.library.version=$(SYSTEM_LIBFABRIC)

lint-python: python
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy

test-python: build python
	$(PYTHON) -m pytest python/tests --ignore python/tests/gpu

test-gpu: build gpu-python
	$(GPU_PYTHON) -m pytest python/tests/gpu

bench: build python ucx
	$(PYTHON) $(VERSUS_UCX)

bench-gpu: build gpu-python ucx
	$(GPU_PYTHON) $(VERSUS_UCX) --device cuda

format: python
	./mvnw --quiet spotless:apply
	$(PYTHON) -m ruff check --fix-only --quiet
	$(PYTHON) -m ruff format

clean:
	rm -rf target

python:
	@tools/setup python

gpu-python:
	@$(if $(filter .tools/%,$(GPU_PYTHON)),tools/setup python-cuda)

ucx:
	@$(if $(filter .tools/%,$(UCX_PERFTEST)),tools/setup ucx)
