# Builds the senders, and loads nothing. docs/tasks/senders.md explains the settings.
PERT_MIN_MS = 5
PERT_MAX_MS = 10
PERT_PROBABILITY = 0.05
PERT_DECREASE = 0.35
DIVISOR = 4

SETTINGS = PERT_MIN_MS PERT_MAX_MS PERT_PROBABILITY PERT_DECREASE DIVISOR
VPATH = $(dir $(MAKEFILE_LIST))
OBJECTS = pert.o fractional.o
# Debian keeps asm/types.h in a folder for each architecture.
FLAGS = -target bpf -O2 -g -Wall -Wno-gnu-folding-constant -I/usr/include/$(shell uname -m)-linux-gnu

# Always rebuilt, since the settings may have changed.
.PHONY: all $(OBJECTS)
all: $(OBJECTS)

$(OBJECTS): %.o: %.bpf.c
	clang $(FLAGS) $(CFLAGS) $(foreach name,$(SETTINGS),-D$(name)=$($(name))) -c $< -o $@
