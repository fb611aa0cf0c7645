# A thin layer over meson.
BUILD ?= build

.PHONY: all test clean

all: $(BUILD)/build.ninja
	meson compile -C $(BUILD)

$(BUILD)/build.ninja:
	meson setup $(BUILD)

test: all
	tests/e2e/run $(BUILD)

clean:
	rm -rf $(BUILD)
