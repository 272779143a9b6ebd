site_name: bayesband
theme:
  name: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            show_source: false
markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.superfences
  - pymdownx.highlight:
      use_pygments: false
validation:
  anchors: warn
nav:
  - Quick start: index.md
  - Guides:
      - Model your own prior: priors.md
      - Diagnose a posterior: diagnostics.md
      - Run an experiment: experiments.md
      - Script a study: studies.md
      - Contexts: contexts.md
      - Time: time.md
      - Policies and feedback: policies.md
  - Theory:
      - The bound: theory.md
      - Sharper bounds: theorems.md
      - Estimating the gain: information.md
  - Reference:
      - How a model is read: models.md
      - Gallery: gallery.md
      - API: api.md
      - Commands: commands.md
      - Logs: logs.md
      - File formats: formats.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
