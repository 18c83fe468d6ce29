# The Python package. `pip install` builds it with setup.py; these rules build it for the tests, with
# the project's warnings and sanitizers, into a folder that goes on PYTHONPATH.

PYTHON_PACKAGE := $(BUILD)/python/infermeter
PYTHON_SOURCES := $(shell find client/python/infermeter -name '*.py' -o -name '*.pyi' -o -name py.typed)
PYTHON_NATIVE := $(wildcard client/python/native/*.c)
PYTHON_HEADERS := $(wildcard client/python/native/*.h)
PYTHON_BUILT := $(PYTHON_SOURCES:client/%=$(BUILD)/%) $(PYTHON_PACKAGE)/_native.abi3.so
PYTHON_INCLUDE = -isystem $(shell python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')

TEST_PACKAGES += python3-dev git
TEST_PROGRAMS += $(PYTHON_BUILT)
TYPED_PYTHON += client/python/infermeter

.PHONY: python-dist lint-python-stubs

lint-python: lint-python-stubs

lint-python-stubs: build/tools/venv/ready $(PYTHON_BUILT)
	cd $(BUILD)/python && $(abspath $(VENV))/bin/python -m mypy.stubtest --concise infermeter._native

# Beside the wheel of `make wheels`, a second would spoil `pip install build/dist/*.whl`.
python-dist: build/tools/venv/ready ## Build the Python package's sdist, and a wheel from it, into build/dist
	$(VENV)/bin/python -m build $(if $(wildcard $(BUILD)/dist/*manylinux*.whl),--sdist) --no-isolation \
		--outdir $(BUILD)/dist client/python

$(PYTHON_PACKAGE)/_native.abi3.so: $(PYTHON_NATIVE) $(PYTHON_HEADERS) $(HEADERS)
	$(call SAY,CC) $(CLIENT_CC) $(PYTHON_INCLUDE) -DNDEBUG -shared -fPIC -fvisibility=hidden $(PYTHON_NATIVE) -o $@

$(PYTHON_PACKAGE)/%: client/python/infermeter/%
	@mkdir -p $(@D) && cp $< $@

$(PYTHON_NATIVE:%=$(BUILD)/tidy/%.ok): TIDY_FLAGS += $(PYTHON_INCLUDE)
$(PYTHON_NATIVE:%=$(BUILD)/tidy/%.ok): $(PYTHON_HEADERS)
