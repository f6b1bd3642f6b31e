# Each target installs what it lacks under .tools/, and says so.
PYTHON := .tools/python/bin/python
# Give a Python that already has PyTorch for CUDA, transformers and pytest, to save their download.
GPU_PYTHON ?= .tools/python-cuda/bin/python
# Give a Python that has vLLM and pytest, to test with a build of your own.
VLLM_PYTHON ?= .tools/vllm/bin/python
UCX_PERFTEST ?= .tools/ucx/bin/ucx_perftest
JAR := target/kvferry.jar
AOT_CACHE := target/kvferry.aot
DOUBLES ?= $(CURDIR)/target/doubles
VERSUS_UCX := benchmarks/versus_ucx.py --ucx-perftest $(UCX_PERFTEST)
CONNECTOR_TESTS := python/tests/connector
REMOTE_TESTS := ./mvnw test -DexcludedGroups=doubles -Dtest=RemoteTransportTest
export PYTHONPATH := $(CURDIR)/python:$(CURDIR)/tools
export KVFERRY_TEST_DOUBLES := $(DOUBLES)

.PHONY: build demo test test-java test-python test-doubles test-rocm5 test-system-libfabric test-verbs test-efa test-gpu
.PHONY: test-gpu-java test-gpu-python test-chaos simulate fuzz soak lint-python bench bench-gpu format clean python gpu-python ucx doubles efa-double
.PHONY: test-vllm test-vllm-engines test-vllm-architectures bench-peers bench-vllm vllm dist test-image test-archive test-chart test-kubelet
.NOTPARALLEL:

build:
	@tools/setup build
	@$(MAKE) --no-print-directory $(AOT_CACHE)

$(JAR): pom.xml $(shell find src/main native)
	@rm -rf target/lib
	./mvnw --quiet package -Dmaven.test.skip
	@touch $@

$(AOT_CACHE): $(JAR) bin/kvferry tools/train
	tools/train bin/kvferry $@

demo: build
	bin/kvferry demo

# The release archive and the Python wheel, in target/dist.
dist: build
	@tools/setup unzip
	tools/archive

test: lint-python test-java test-python test-doubles
	@if docker info >/dev/null 2>&1; then $(MAKE) test-image; else echo "SKIPPED test-image: no Docker daemon answers"; fi

test-java:
	./mvnw spotless:check test

lint-python: python
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy

test-python: build python efa-double
	@tools/setup prometheus
	$(PYTHON) -m pytest python/tests/test_*.py

# Builds the Dockerfile as kvferry:test. Without a daemon: tools/with-docker make test-image
test-image: python
	./mvnw test -Dgroups=image -DexcludedGroups=doubles

test-archive: dist python
	$(PYTHON) -m pytest python/tests/release/test_archive.py

# Every profile, on a real API server.
test-chart: python
	@tools/setup kubernetes namespaces
	unshare --net --map-root-user tools/with-api-server $(PYTHON) -m pytest python/tests/release/test_chart.py

# The chart on a real kubelet, once test-image has built the image.
test-kubelet:
	@tools/setup kubernetes guest docker kubelet
	tools/kubelet

# A pretrained model on whole servers, behind a router.
test-vllm: build vllm
	$(VLLM_PYTHON) -m pytest $(CONNECTOR_TESTS)/test_servers.py

# vLLM's engine core around a model that checks each byte. DEVICE=cuda puts the caches in VRAM.
DEVICE ?= cpu
test-vllm-engines: build vllm
	KVFERRY_TEST_DEVICE=$(DEVICE) $(VLLM_PYTHON) -m pytest $(CONNECTOR_TESTS)/test_engines.py

# TP, PP, hybrid models, MLA, streaming and the example, on whole servers.
test-vllm-architectures: build vllm
	$(VLLM_PYTHON) -m pytest $(CONNECTOR_TESTS)/test_architectures.py

# Kills, freezes and partitions of real processes. The first 16 rounds have each kind of fault once.
ROUNDS ?= 16
SEED ?= 1
test-chaos: build python
	@tools/setup namespaces
	PYTHONPATH=$(PYTHONPATH):python/tests $(PYTHON) -m chaos --rounds $(ROUNDS) --seed $(SEED)

FIRST ?= 0
SEEDS ?= 1000000
simulate:
	./mvnw test -Dtest='SimulationTest#thePromises*' -Dsimulation.first=$(FIRST) -Dsimulation.seeds=$(SEEDS)

# Jazzer on each of the three parsers, and Schemathesis on the OpenAPI document, for this long each.
FUZZ_SECONDS ?= 180
fuzz: build python
	./mvnw test -Dfuzz=$(FUZZ_SECONDS)s
	KVFERRY_SCHEMA_SECONDS=$(FUZZ_SECONDS) KVFERRY_SCHEMA_SEED=$(SEED) $(PYTHON) -m pytest -s python/tests/test_schema.py

# make soak TRACE=conversation_trace.jsonl
soak: build python
	$(PYTHON) benchmarks/soak.py "$(TRACE)"

# The real shim and driver calls, on doubles of efa, CUDA and ROCm.
test-doubles: build python doubles
	LD_LIBRARY_PATH=$(DOUBLES)/cuda:$(DOUBLES)/rocm ./mvnw test -Dgroups=doubles -DexcludedGroups=remote,gpu \
		-Dlibfabric.library=$(DOUBLES)/efa/libfabric.so.1
	LD_LIBRARY_PATH=$(DOUBLES)/cuda $(PYTHON) -m pytest python/tests/gpu/test_registration.py python/tests/gpu/test_mapping.py \
		python/tests/gpu/test_slots.py python/tests/doubles
	LD_LIBRARY_PATH=$(DOUBLES)/rocm $(PYTHON) -m pytest python/tests/rocm

# The same, with the HIP double built against Debian's ROCm 5 headers.
test-rocm5:
	@tools/setup rocm5-headers
	HIP_HEADERS=$(CURDIR)/.tools/rocm5-headers/usr/include $(MAKE) doubles DOUBLES=$(DOUBLES)-rocm5
	LD_LIBRARY_PATH=$(DOUBLES)-rocm5/cuda:$(DOUBLES)-rocm5/rocm ./mvnw test -DexcludedGroups=remote,gpu -Dtest=GpuContextsTest
	LD_LIBRARY_PATH=$(DOUBLES)-rocm5/rocm $(PYTHON) -m pytest python/tests/rocm

# The tcp transfers, with the headers and library of the system's libfabric-dev.
SYSTEM_LIBFABRIC = $(shell pkg-config --modversion libfabric | cut -d. -f1,2)
test-system-libfabric:
	./mvnw test -Dtest='TcpTransportTest,PackedPathTest' -Dlibfabric.headers=/usr/include -Dlibfabric.library=libfabric.so.1 \
		-Dlibfabric.headers.version=$(SYSTEM_LIBFABRIC) -Dlibfabric.library.version=$(SYSTEM_LIBFABRIC)

test-verbs: build
	@tools/setup guest
	tools/soft-roce $(REMOTE_TESTS)

# make test-efa PREFILL=user@host DECODE=user@host
PROVIDER ?= efa
MEMORY ?= host,cuda:0
test-efa: build
	KVFERRY_TEST_MEMORY=$(MEMORY) tools/two-hosts $(PROVIDER) "$(PREFILL)" "$(DECODE)" $(REMOTE_TESTS)

test-gpu: test-gpu-java test-gpu-python

test-gpu-java: build
	./mvnw test -Dgroups=gpu -DexcludedGroups=doubles,remote

test-gpu-python: build gpu-python efa-double
	$(GPU_PYTHON) -m pytest python/tests/gpu

bench: build python ucx
	$(PYTHON) $(VERSUS_UCX)
	$(PYTHON) benchmarks/layouts.py
	$(PYTHON) benchmarks/streaming.py
	$(PYTHON) benchmarks/checksums.py
	$(PYTHON) benchmarks/fairness.py --long-tokens 32768
	$(PYTHON) benchmarks/footprint.py

bench-gpu: build gpu-python ucx
	$(GPU_PYTHON) $(VERSUS_UCX) --device cuda
	$(GPU_PYTHON) benchmarks/busy_engine.py
	$(GPU_PYTHON) benchmarks/busy_profile.py --clock kernels
	$(GPU_PYTHON) benchmarks/busy_profile.py --clock events
	$(GPU_PYTHON) benchmarks/layouts.py --device cuda
	$(GPU_PYTHON) benchmarks/streaming.py --device cuda
	$(GPU_PYTHON) benchmarks/checksums.py --device cuda
	$(GPU_PYTHON) benchmarks/fairness.py --device cuda

# make bench-peers DEVICE=cuda TRACE=conversation_trace.jsonl
PEERS = PYTHONPATH=$(PYTHONPATH):$(CURDIR)/benchmarks:$(CURDIR)/.tools/peers-$(DEVICE) OMP_NUM_THREADS=1 \
	LD_LIBRARY_PATH=$(CURDIR)/.tools/peer-libraries/lib:$$LD_LIBRARY_PATH $(GPU_PYTHON) -m peers --device $(DEVICE)
bench-peers: build gpu-python
	@PEERS_PYTHON=$(GPU_PYTHON) tools/setup peers-$(DEVICE)
	./mvnw --quiet test-compile
	$(PEERS) --json target/peers-tcp-$(DEVICE).json $(if $(TRACE),--trace "$(TRACE)")
	$(PEERS) --json target/peers-same-host-$(DEVICE).json --same-host
	tools/bench-java CopyStages $(if $(filter cuda,$(DEVICE)),cuda:0,host)
	tools/bench-java DirectOverhead

bench-vllm: build
	@tools/setup vllm nixl
	PYTHONPATH=$(PYTHONPATH):$(CURDIR)/benchmarks:$(CURDIR)/.tools/nixl .tools/vllm/bin/python benchmarks/versus_nixl.py

format: python
	./mvnw --quiet spotless:apply
	$(PYTHON) -m ruff check --fix-only --quiet
	$(PYTHON) -m ruff format

clean:
	rm -rf target

doubles: build
	@tools/setup gpu-headers
	@$(MAKE) --silent --directory=src/test/native OUT=$(DOUBLES)

efa-double: build
	@$(MAKE) --silent --directory=src/test/native OUT=$(DOUBLES) efa

python:
	@tools/setup python

gpu-python:
	@$(if $(filter .tools/%,$(GPU_PYTHON)),tools/setup python-cuda)

vllm:
	@$(if $(filter .tools/%,$(VLLM_PYTHON)),tools/setup vllm)

ucx:
	@$(if $(filter .tools/%,$(UCX_PERFTEST)),tools/setup ucx)
