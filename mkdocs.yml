site_name: gemjax
site_description: A JAX trainer for brain-inspired working-memory agents
strict: true

# The site loads nothing from the network. Do not set repo_url: the theme would fetch repository statistics.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, navigation.top, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
extra:
  generator: false
  # The offline plugin adds a script from a CDN unless an entry here contains "iframe-worker".
  polyfills: [theme/iframe-worker.js]
extra_css: [theme/extra.css]

exclude_docs: |
  __pycache__/
not_in_nav: |
  /results/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # parse the source only: importing gemjax would start jax
            docstring_style: google
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              warn_missing_types: false
              warn_unknown_params: false # the fields of a Flax module are in no signature
            extensions: [scripts/tools/flax_signatures.py]
            filters: ["!^_", "^__call__$", "!^setup$"]
            heading_level: 3
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-agent.md
      - tutorials/inspect-an-agent.md
  - Guides:
      - guides/training-runs.md
      - guides/analysis.md
      - guides/sweeps.md
      - guides/fitting.md
      - guides/policy-export.md
      - guides/benchmark-suites.md
      - guides/external-tasks.md
      - guides/images.md
      - guides/plugins.md
      - guides/clusters.md
      - guides/troubleshooting.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/presets.md
      - reference/ppo-settings.md
      - reference/api.md
      - reference/run-directory.md
      - reference/tasks.md
      - reference/match-to-sample.md
      - reference/paradigms.md
      - reference/baselines.md
      - reference/results.md
      - reference/performance.md
      - reference/glossary.md
      - reference/bibliography.md
  - Explanation:
      - explanation/concepts.md
      - explanation/gem.md
      - explanation/general-agent.md
      - explanation/episodic-memory.md
      - explanation/human-findings.md
      - explanation/spatial-cognition.md
      - explanation/motivation.md
      - explanation/prediction-templates.md
      - explanation/timeline.md
      - explanation/architecture.md
