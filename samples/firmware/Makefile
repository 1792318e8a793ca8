# `make run` generates the C, builds it for a Cortex-M4, and runs it under QEMU.
# On Debian it needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
PYTHON ?= python3
BUILD ?= build
CROSS_CC = arm-none-eabi-gcc
CROSS_FLAGS = -Os -Wall -Wextra -mcpu=cortex-m4 -mthumb -mfloat-abi=hard

$(BUILD)/firmware.elf: main.c startup.c $(BUILD)/mean.o $(BUILD)/mean.h
	$(CROSS_CC) $(CROSS_FLAGS) -I$(BUILD) --specs=rdimon.specs -Wl,--section-start=.vectors=0 \
	    main.c startup.c $(BUILD)/mean.o -o $@

$(BUILD)/mean.o: $(BUILD)/mean.c
	$(CROSS_CC) $(CROSS_FLAGS) -std=c99 -ffreestanding -c $< -o $@
	arm-none-eabi-size $@

# As a pattern rule, one run makes both files. The depfile adds any modules that the generator imports.
$(BUILD)/%.c $(BUILD)/%.h: %.py
	$(PYTHON) $< -e c_source,h -o $(BUILD) --depfile $(BUILD)/$*.d target=arm-32-noos-no_neon

run: $(BUILD)/firmware.elf
	qemu-system-arm -M mps2-an386 -display none -monitor none -serial none -semihosting -kernel $<

clean:
	rm -f $(BUILD)/firmware.elf $(BUILD)/mean.[chod]

.PHONY: run clean
.SECONDARY:
-include $(BUILD)/mean.d
