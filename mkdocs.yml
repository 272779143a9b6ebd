site_name: bayesband
theme:
  name: readthedocs
extra_css: [tables.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            inherited_members: true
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
exclude_docs: "*.py"
nav:
  - Home: index.md
  - Tutorials:
      - tutorials/bound.md
      - tutorials/prior.md
      - tutorials/export.md
      - tutorials/trial.md
  - How-to guides:
      - guides/models.md
      - guides/experiments.md
      - guides/trials.md
      - guides/costs.md
      - guides/service.md
      - guides/contexts.md
      - guides/time.md
      - guides/actions.md
      - guides/policy.md
      - guides/studies.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/models.md
      - reference/gallery.md
      - reference/policies.md
      - reference/engines.md
      - reference/agents.md
      - reference/checks.md
      - reference/logs.md
      - reference/studies.md
      - reference/formats.md
      - reference/limits.md
      - reference/results.md
      - reference/benchmarks.md
      - reference/architecture.md
  - Theory:
      - theory/bound.md
      - theory/theorems.md
      - theory/information.md
