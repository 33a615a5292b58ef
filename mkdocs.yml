site_name: mnemogym
site_description: Human memory and control experiments as Gymnasium environments
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/mathml.py]
extra_css: [tables.css]
validation: {anchors: warn, unrecognized_links: warn, omitted_files: warn}

theme:
  name: material
  font: false
  palette: {primary: blue grey, accent: deep orange}
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            members_order: source

nav:
  - Start: index.md
  - Tutorials:
      - Test your own model: tutorials/own-agent.md
      - Reinforcement learning: tutorials/reinforcement-learning.md
      - Fit models to people: tutorials/fit-people.md
  - Results:
      - Replication: replication.md
      - Every model on every paradigm: comparison.md
      - Speed: speed.md
  - Environments:
      - What they share: environments/index.md
      - environments/EGO-Momennejad-v0.md
      - environments/EGO-Beukers-v0.md
      - environments/EGO-Flesch-v0.md
      - environments/EpisodicPolicy-DuncanShohamy-v0.md
      - environments/EpisodicPolicy-LuckyColor-v0.md
      - environments/Sparsity-Triads-v0.md
      - environments/Sparsity-GraphDistance-v0.md
      - environments/WiNN-WCST-v0.md
  - Models:
      - Overview: models/index.md
      - models/ego.md
      - models/episodic-a2c.md
      - models/sparsity.md
      - models/winn.md
      - models/cnn.md
      - models/lstm.md
      - models/latent-cause.md
      - models/tabular.md
      - models/gating.md
      - models/sb3.md
  - Guides:
      - guides/runs.md
      - guides/findings.md
      - guides/sweeps.md
      - guides/curricula.md
      - guides/importing.md
      - guides/fitting.md
      - guides/power.md
      - guides/play.md
      - guides/memory-wrappers.md
      - guides/3dshapes.md
      - guides/extending.md
  - Reference:
      - architecture.md
      - api.md
