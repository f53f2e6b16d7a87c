# Entry points. CMake does the building; scripts/setup.sh installs what each target lacks.
BUILD ?= build
PREFIX ?= /usr/local
WINDOWS_BUILD ?= build/windows
LINT_BUILD ?= build/strict
LINT_WINDOWS_BUILD := build/strict-windows
JOBS ?= $(shell nproc)
TEST_JOBS ?= 2
PYTHON := build/venv/bin/python
export ORT_DISABLE_TELEMETRY := 1

.PHONY: all windows arm wheels install demo lint format bench fuzz clean
.PHONY: test test-windows test-arm test-wheels test-cuda sanitize

all:
	@scripts/setup.sh build
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS) --log-level=WARNING >/dev/null
	@MAKEFLAGS=--no-print-directory cmake --build $(BUILD) -j $(JOBS)

windows:
	@scripts/setup.sh windows
	@$(MAKE) --no-print-directory all BUILD=$(WINDOWS_BUILD) \
		CMAKE_FLAGS="-DCMAKE_TOOLCHAIN_FILE=cmake/windows.cmake --no-warn-unused-cli $(CMAKE_FLAGS)"

install: all
	DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(PREFIX)"

demo:
	@scripts/setup.sh demo
	@$(MAKE) --no-print-directory all
	@scripts/demo.sh $(BUILD)

test:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory all CMAKE_FLAGS="-DORTSCOPE_TESTS=ON $(CMAKE_FLAGS)"
	$(BUILD)/tests/unit_tests
	ORTSCOPE_BUILD=$(BUILD) $(PYTEST_ENV) \
		$(PYTHON) -m pytest -n $(TEST_JOBS) --dist loadfile $(PYTEST_FLAGS) $(TESTS)

test-windows:
	@scripts/setup.sh test-windows
	@$(MAKE) --no-print-directory all CMAKE_FLAGS="-DORTSCOPE_TESTS=ON $(CMAKE_FLAGS)"
	@$(MAKE) --no-print-directory windows CMAKE_FLAGS="-DORTSCOPE_TESTS=ON $(CMAKE_FLAGS)"
	ORTSCOPE_BUILD=$(WINDOWS_BUILD) $(PYTHON) -m pytest -n $(TEST_JOBS) $(PYTEST_FLAGS) \
		$(or $(TESTS),tests/windows $$(grep '^tests' tests/windows/shared_tests.txt))

wheels:
	@scripts/setup.sh wheels
	@scripts/wheels.sh $(ONLY)

test-wheels:
	@scripts/setup.sh test-windows
	@$(MAKE) --no-print-directory wheels ONLY=
	$(PYTHON) -m pytest $(PYTEST_FLAGS) tests/wheels

test-cuda:
	@scripts/setup.sh test-cuda
	@$(MAKE) --no-print-directory all CMAKE_FLAGS="-DORTSCOPE_TESTS=ON $(CMAKE_FLAGS)"
	ORTSCOPE_BUILD=$(BUILD) $(PYTHON) -m pytest -n $(TEST_JOBS) $(PYTEST_FLAGS) $(or $(TESTS),tests/cuda)

ARM_FLAGS := -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake --no-warn-unused-cli

arm:
	@scripts/setup.sh arm
	@$(MAKE) --no-print-directory all BUILD=build/arm CMAKE_FLAGS="$(ARM_FLAGS) $(CMAKE_FLAGS)"

test-arm:
	@scripts/setup.sh test-arm
	@$(MAKE) --no-print-directory all CMAKE_FLAGS="-DORTSCOPE_TESTS=ON $(CMAKE_FLAGS)"
	@$(MAKE) --no-print-directory build-for-test-arm
	$(PYTHON) -m pytest -n $(TEST_JOBS) $(PYTEST_FLAGS) tests/arm

# The tests load our sanitized operators into Python, so the sanitizer's runtime must be there first.
# It needs libstdc++ from the start, to see ONNX Runtime's exceptions.
SANITIZER_RUNTIME = $(foreach name,libasan.so libstdc++.so.6,$(shell $(CC) -print-file-name=$(name)))

sanitize:
	@scripts/setup.sh test
	@$(MAKE) --no-print-directory build-for-sanitize
	@$(MAKE) --no-print-directory test BUILD=build/sanitize PYTEST_FLAGS='-m "not unsanitized"' \
		PYTEST_ENV='LD_PRELOAD="$(SANITIZER_RUNTIME)" ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2'
	ORTSCOPE_BUILD=build/tsan $(PYTHON) -m pytest tests/api/test_api_windows.py

# These only compile, each in a folder of its own, so .ci/run can start them while other tests run.
.PHONY: build-strict-windows build-for-test-arm build-for-sanitize

build-strict-windows:
	@$(MAKE) --no-print-directory windows WINDOWS_BUILD=$(LINT_WINDOWS_BUILD) \
		CMAKE_FLAGS="-DORTSCOPE_STRICT=ON -DORTSCOPE_TESTS=ON -DCMAKE_BUILD_TYPE=Quick $(CMAKE_FLAGS)"

# Compiling takes most of the time, so only the kernels are optimized.
build-for-test-arm:
	@cmake -S . -B build/arm-test $(ARM_FLAGS) $(CMAKE_FLAGS) --log-level=WARNING \
		-DCMAKE_BUILD_TYPE=None -DORTSCOPE_STRICT=ON -DORTSCOPE_TESTS=ON >/dev/null
	@MAKEFLAGS=--no-print-directory cmake --build build/arm-test -j $(JOBS) \
		--target ortscope ortscope_ops kernel_checks run_model

build-for-sanitize:
	@$(MAKE) --no-print-directory all BUILD=build/sanitize CMAKE_FLAGS="$(CMAKE_FLAGS) \
		-DORTSCOPE_TESTS=ON -DORTSCOPE_SANITIZE=address,undefined,float-cast-overflow"
	@cmake -S . -B build/tsan $(CMAKE_FLAGS) --log-level=WARNING \
		-DORTSCOPE_TESTS=ON -DORTSCOPE_SANITIZE=thread >/dev/null
	@MAKEFLAGS=--no-print-directory cmake --build build/tsan -j $(JOBS) --target ortscope api_windows

lint:
	@scripts/setup.sh lint
	@$(MAKE) --no-print-directory all BUILD=$(LINT_BUILD) \
		CMAKE_FLAGS="-DORTSCOPE_STRICT=ON -DORTSCOPE_TESTS=ON"
	@$(MAKE) --no-print-directory build-strict-windows
	@scripts/lint.sh $(LINT_BUILD) $(LINT_WINDOWS_BUILD)

docs/rules.md: all
	$(BUILD)/ortscope explain all -o $@

docs/flags.md: all
	$(BUILD)/ortscope print flags > $@

format:
	git ls-files -co --exclude-standard '*.c' '*.h' '*.cu' | xargs clang-format -i
	build/venv/bin/ruff check --quiet --select I --fix
	build/venv/bin/ruff format --quiet

bench:
	@scripts/setup.sh bench
	@$(MAKE) --no-print-directory all CMAKE_FLAGS=-DORTSCOPE_TESTS=ON
	@$(if $(filter windows,$(or $(ONLY),windows)),scripts/setup.sh test-windows && \
		$(MAKE) --no-print-directory windows CMAKE_FLAGS=-DORTSCOPE_TESTS=ON)
	$(PYTHON) -m bench $(ONLY)

fuzz:
	@scripts/setup.sh fuzz
	@CC=clang cmake -S . -B build/fuzz -DORTSCOPE_TESTS=ON --log-level=WARNING \
		-DORTSCOPE_SANITIZE=fuzzer-no-link,address,undefined,float-cast-overflow >/dev/null
	@MAKEFLAGS=--no-print-directory cmake --build build/fuzz -j $(JOBS) --target fuzz fuzz_windows_names
	@$(MAKE) --no-print-directory all CMAKE_FLAGS="-DORTSCOPE_TESTS=ON $(CMAKE_FLAGS)"
	ORTSCOPE_BUILD=$(BUILD) $(PYTHON) tests/fuzzing.py $(ONLY)

clean:
	rm -rf build
