# Maven calls this. The shim lands among the classes, in the folder where JNA looks for this platform's libraries.
HEADERS ?= /usr/include
CLASSES ?= ../target/classes
FOLDER := $(CLASSES)/linux-$(subst _,-,$(shell uname -m))
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Werror

# Always rebuilt: it takes a moment, and HEADERS may have changed.
.PHONY: shim
shim:
	@mkdir -p "$(FOLDER)"
	$(CC) -std=gnu11 -O2 -fPIC -shared $(WARNINGS) -isystem "$(HEADERS)" $(CFLAGS) \
		-o "$(FOLDER)/libkvferry.so" shim.c -ldl
