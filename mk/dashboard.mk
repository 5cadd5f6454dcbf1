# The assembler reads these, so the compiler does not list them as dependencies.
$(OUT)/obj/src/dashboard/assets.o: $(wildcard src/dashboard/assets/*)
