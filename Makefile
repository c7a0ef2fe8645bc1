# A short front for CMake and the scripts in tools/. docs/testing.md describes the targets.

PREFIX ?= /usr/local

# Debian's Python packages are for this interpreter, which may not be the first on PATH.
PYTHON = PYTHONPATH=tests /usr/bin/python3
NEED = tools/install-packages.sh

.PHONY: all demo playground test test-all soak fuzz lint format reference bench install package clean
.NOTPARALLEL:

all:
	@tools/build.sh optimised tailrace

demo:
	@$(NEED) demo
	@tools/build.sh optimised tailrace
	@$(PYTHON) tools/demo.py

playground:
	@$(NEED) demo
	@tools/build.sh optimised tailrace
	@$(PYTHON) tools/playground.py $(ARGS)

test:
	@$(NEED) test
	@$(PYTHON) tools/run_tests.py $(ARGS)

test-all:
	@$(NEED) test
	@$(PYTHON) tools/run_tests.py --full --postgres 14 18 --mysql 9.6

soak:
	@$(NEED) test
	@$(PYTHON) tools/run_tests.py --soak $(ARGS)

FUZZ_SECONDS ?= 300
fuzz:
	@$(NEED) test fuzz
	@tools/build.sh fuzz tailrace fuzzer
	@setarch --addr-no-randomize env $(PYTHON) -m pytest tests/e2e/test_fuzzing.py -n 2 -rP --timeout=0 \
		--binary=build/fuzz/tailrace --fuzz-seconds=$(FUZZ_SECONDS) $(ARGS)

lint:
	@$(NEED) lint
	@tools/lint.sh

format:
	@$(NEED) format
	find src tests -name '*.[ch]' -exec clang-format -i {} +
	black --quiet bench tests tools
	@tools/install-node-tools.sh
	node_modules/.bin/prettier --log-level=warn --write web 'tests/**/*.*js'

reference: all
	build/tailrace manual markdown >docs/commands.md
	build/tailrace manual settings >docs/settings.md

bench:
	@$(NEED) bench
	@tools/build.sh optimised tailrace >&2
	@$(PYTHON) -m bench $(ARGS)

install:
	@$(NEED) build
	@tools/build.sh optimised tailrace
	tools/install.sh build/tailrace "$(PREFIX)" "$(DESTDIR)"

package:
	@$(NEED) build
	@tools/build.sh optimised tailrace
	@tools/package.sh build/tailrace build

clean:
	rm -rf build
