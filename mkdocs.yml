# `./run docs` builds the manual into site/. docs/_build_hooks.py adds the generated pages.
site_name: pairprobe
site_description: Score minimal pairs with language models, then probe and patch to find where the grammar is.
strict: true
use_directory_urls: false  # So that the pages open from disk, with no server.
exclude_docs: "*.py*"
hooks: [docs/_build_hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # Web fonts would need the network.
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette: {primary: blue grey, accent: deep orange}
extra_css: [style.css]
extra:
  generator: false
  polyfills: [search/from_disk.js]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search:
      separator: '[\s\-_,:!=\[\]()"/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/_build_hooks.py]
            preload_modules: [activations, paradigms]
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            heading_level: 1
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            inherited_members: true
            filters: ["!^_"]

nav:
  - Start:
      - Overview: index.md
      - concepts.md
      - glossary.md
  - How to:
      - how-to/run-a-study.md
      - how-to/score-pairs.md
      - how-to/run-an-experiment.md
      - how-to/compare-models.md
      - how-to/find-the-layer.md
      - how-to/patch-a-paradigm.md
      - how-to/explain-a-head.md
      - how-to/find-a-circuit.md
      - how-to/test-a-feature.md
      - how-to/write-paradigms.md
      - how-to/ask-speakers.md
      - how-to/train-a-model.md
      - how-to/check-a-gpu.md
      - how-to/run-a-grid.md
      - how-to/export-results.md
  - Reference:
      - Data and models:
          - data.md
          - items.md
          - suites.md
          - placebos.md
          - templates.md
          - models.md
          - inputs.md
          - supported-models.md
          - training.md
      - Analyses:
          - scoring.md
          - precision.md
          - probing.md
          - verdicts.md
          - patching.md
          - interventions.md
          - mechanisms.md
          - circuits.md
          - intervals.md
          - limits.md
      - Running and files:
          - commands.md
          - scale.md
          - files.md
          - export.md
          - upgrading.md
          - architecture.md
  - API:
      - api.md
  - Findings:
      - anaphor-and-ba.md
      - study-details.md
      - study-method.md
      - small-models.md
      - replications.md
      - performance.md
