PYTHON ?= python3

.PHONY: demo test test-github check lock

demo: .venv-demo/.installed
	.venv-demo/bin/planpost demo $(ARGS)

test: .venv/.installed
	.venv/bin/pytest --numprocesses=logical --maxprocesses=8 --dist=loadgroup $(ARGS)

test-github: .venv/.installed
	.venv/bin/pytest --github tests/contract $(ARGS)

check: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv-demo/.installed: requirements/app.txt pyproject.toml
.venv/.installed: requirements/dev.txt pyproject.toml
.venv-demo/.installed .venv/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --require-hashes --no-deps -r $(filter %.txt,$^)
	$(@D)/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# Needs uv. Add ARGS=--upgrade to move the pins forward.
COMPILE = uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
lock:
	$(COMPILE) $(ARGS) pyproject.toml --group build --group dev -o requirements/dev.txt
	$(COMPILE) pyproject.toml --group build -c requirements/dev.txt -o requirements/app.txt
	$(COMPILE) --group action -c requirements/dev.txt -o requirements/action.txt
