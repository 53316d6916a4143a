# Zensical's settings. Build with `python -m tools.manual`, which first fills `docs_dir` from docs/.
site_name: tfproto
site_description: TensorFlow's protobuf messages for Python, without TensorFlow
docs_dir: build/manual
use_directory_urls: false # So that links also work when the site is opened as files.

theme:
  font: false # The theme would load its fonts from Google.
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.sections
    - navigation.tabs
    - navigation.top
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: lucide/sun, name: Switch to dark mode }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: lucide/moon, name: Switch to light mode }
extra:
  generator: false
extra_css: [assets/manual.css]

markdown_extensions:
  - admonition
  - attr_list
  - def_list
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_toc_entry: false
            show_source: false
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            docstring_section_style: list # Tables of arguments do not fit a narrow screen.
            filters: ["!^_"]
            extensions: [tools/manual/docstrings.py]
            docstring_options: { warn_missing_types: false }

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Recipes:
      - recipes/index.md
      - recipes/serving.md
      - recipes/pytorch-weights.md
      - recipes/freeze.md
      - recipes/train-on-tfrecords.md
      - recipes/filter-rlds.md
      - recipes/plot-runs.md
      - recipes/s3.md
      - recipes/arrow.md
      - recipes/dask.md
  - Topics:
      - Messages:
          - builders.md
          - loading.md
          - streams.md
          - own-protos.md
          - from-tensorflow.md
      - Tensors and Serving:
          - tensors.md
          - serving.md
      - Models:
          - checkpoints.md
          - weights.md
          - models.md
          - graphs.md
          - ops.md
      - Data:
          - records.md
          - examples.md
          - tfds.md
          - events.md
          - snapshots.md
      - Any file:
          - command.md
          - files.md
          - storage.md
          - damage.md
      - The product:
          - performance.md
          - compatibility.md
  - Reference:
      - Overview: reference.md
      - Messages: reference/messages.md
      - Commands: reference/command.md
      - errors.md
      - glossary.md
      - changelog.md
      - Modules:
          - reference/tfproto.md
          - reference/tfproto.errors.md
          - reference/tfproto.serving.md
          - reference/tfproto.formats.md
          - reference/tfproto.formats.tensors.md
          - reference/tfproto.formats.checkpoints.md
          - reference/tfproto.formats.models.md
          - reference/tfproto.formats.graphs.md
          - reference/tfproto.formats.ops.md
          - reference/tfproto.formats.records.md
          - reference/tfproto.formats.examples.md
          - reference/tfproto.formats.tfds.md
          - reference/tfproto.formats.events.md
          - reference/tfproto.formats.snapshots.md
          - reference/tfproto.formats.files.md
          - reference/tfproto.cli.md
  - Maintainers:
      - maintaining.md
      - contributing.md
      - architecture.md
      - regenerating.md
      - op-lists.md
