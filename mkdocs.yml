site_name: tfproto
site_description: TensorFlow's protobuf messages for Python, without TensorFlow
theme: readthedocs
strict: true
exclude_docs: "*.py"
validation:
  links:
    not_found: info # Some lead to files of the repository. tests/test_docs.py checks them all.
    anchors: warn
markdown_extensions: [admonition, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            filters: ["!^_"]
            extensions: [docs/fence_examples.py]
            docstring_options: { warn_missing_types: false }
