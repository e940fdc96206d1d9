site_name: Gridwright
site_description: Measure LLM agents on power-grid tasks, with a solver as the judge.

theme:
  name: material
  font: false  # the site loads nothing from other hosts
  icon:
    logo: material/transmission-tower
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }
extra_css: [site.css]

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/hooks.py]
exclude_docs: hooks.py

markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - pymdownx.snippets: { check_paths: true }
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_options: { returns_multiple_items: false, returns_named_value: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            line_length: 100
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Start:
      - index.md
      - primer-grids.md
      - primer-agents.md
      - tutorial.md
  - How to:
      - Run a study:
          - run-a-model.md
          - compare.md
          - cheaper.md
          - teach.md
          - small-models.md
          - viewer.md
          - experiments.md
          - clusters.md
          - collectors.md
      - Build an agent:
          - agents.md
          - topologies.md
          - extending.md
          - prompts.md
          - mcp.md
          - environments.md
      - Bring your own problem:
          - own-task.md
          - packages.md
          - own-grids.md
  - Reference:
      - Running:
          - commands.md
          - campaigns.md
          - models.md
          - long-runs.md
          - episodes.md
          - plugins.md
          - isolation.md
      - Results:
          - reports.md
          - failure-modes.md
      - Tasks:
          - restoration.md
          - three-bus.md
          - opf-task.md
          - opf-data.md
      - Solvers:
          - opf.md
          - opf-pandapower.md
          - opf-catalogue.md
          - repair.md
          - network-files.md
  - Python API: api.md
  - Glossary: glossary.md
  - Project:
      - performance.md
      - architecture.md
      - contributing.md
      - Changelog: changelog.md
