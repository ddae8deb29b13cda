# docs/site builds the website from this. Paths start at the root of the repository.
site_name: skipgrad
docs_dir: pages
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections]
plugins:
  # So that a search for "entropy" finds cross_entropy.
  - search: { separator: '[\s\-_:.,()<>]+' }
markdown_extensions:
  - codehilite: { guess_lang: false, css_class: highlight }
  - toc: { permalink: true }
nav:
  - Home: README.md
  - Start here:
      - docs/install.md
      - docs/tutorial.md
      - docs/pytorch.md
      - docs/mistakes.md
      - docs/debugging.md
      - docs/limits.md
  - Recipes:
      - docs/recipes/padded_batch.md
      - docs/recipes/gated_branch.md
      - docs/recipes/bahdanau.md
      - docs/recipes/carried_state.md
      - docs/recipes/buckets.md
      - docs/recipes/missing-channels.md
      - docs/recipes/gradient-penalty.md
      - docs/recipes/control-loop.md
  - Guides:
      - docs/masks.md
      - docs/gradients.md
      - docs/linalg.md
      - docs/control.md
      - docs/optimizers.md
      - docs/custom-ops.md
      - docs/transformers.md
      - docs/realtime.md
      - docs/precision.md
      - docs/parallel.md
      - docs/files.md
      - docs/onnx.md
      - docs/examples.md
  - Reference:
      - docs/api.md
      - docs/reference/values.md
      - docs/reference/functions.md
      - docs/reference/ops.md
      - docs/reference/layers.md
      - docs/reference/training.md
      - docs/reference/files.md
      - docs/reference/masks.md
      - docs/reference/checkpoint.md
  - The project:
      - docs/performance.md
      - docs/architecture.md
      - CHANGELOG.md
