site_name: nearkin
site_description: k-nearest neighbours for Python and the command line
site_dir: build/site
use_directory_urls: false # so that the built pages also open from disk
strict: true

exclude_docs: |
  *.py

# Each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # no page asks another server for anything
  features: [navigation.footer, navigation.top, toc.integrate]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

watch: [src]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Types are in the annotations, and some constructors are scikit-learn's own.
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: # besides private names, those that only our own packages call
              - "!^_"
              - "!^(to_state|from_state|from_checked|fitted_metric|subset|within_flat)$"
              - "!^(model_|queries|voting_as|cells_|held_out_voters_|named_ids_|readers_)$"
              - "!^(headlines|split_notes|with_more)$"
            group_by_category: false
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Jobs:
      - Predict from a table: tables.md
      - Explain a prediction: explanations.md
      - Search embeddings: search.md
      - Search approximately: approximate.md
      - Match and deduplicate: matching.md
      - Recommend: recommend.md
      - Fill gaps and find outliers: cleaning.md
      - Switch from scikit-learn or FAISS: scikit-learn.md
      - Learn how kNN works: guide.md
  - Reference:
      - reading.md
      - columns.md
      - command-line.md
      - metrics.md
      - pictures.md
      - files.md
      - running.md
      - dask.md
  - API:
      - api/tables.md
      - api/search.md
      - api/matching.md
      - api/recommend.md
      - api/cleaning.md
      - api/scikit-learn.md
      - api/pictures.md
      - api/dask.md
  - Speed and quality: speed.md
  - Inside:
      - architecture.md
      - exactness.md
