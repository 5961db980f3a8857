# The same tools and versions as `make test`, from .venv.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, import direction and mypy
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
