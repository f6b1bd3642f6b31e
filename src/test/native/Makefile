# Builds the test doubles, each against its vendor's own headers.
OUT ?= ../../../target/doubles
TOOLS := ../../../.tools
HIP_HEADERS ?= $(TOOLS)/gpu-headers
FLAGS := -std=gnu11 -O1 -g -fPIC -shared -Wl,-Bsymbolic -Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers \
	-isystem $(HIP_HEADERS) -isystem $(TOOLS)/gpu-headers -isystem $(TOOLS)/libfabric-headers/include -D__HIP_PLATFORM_AMD__
BUILD = @mkdir -p $(@D) && $(CC) $(FLAGS) -Wl,-soname,$(@F) -o $@ $< -ldl -lpthread

.PHONY: all efa
all: efa $(OUT)/cuda/libcuda.so.1 $(OUT)/rocm/libamdhip64.so
efa: $(OUT)/efa/libfabric.so.1

$(OUT)/efa/libfabric.so.1: efa.c doubles.h
	$(BUILD)

$(OUT)/cuda/libcuda.so.1: cuda.c doubles.h vram.h
	$(BUILD)

$(OUT)/rocm/libhsa-runtime64.so.1: hsa.c doubles.h
	$(BUILD)

$(OUT)/rocm/libamdhip64.so: hip.c $(OUT)/rocm/libhsa-runtime64.so.1 doubles.h vram.h
	$(BUILD) -Wl,--no-as-needed $(word 2,$^)
