site_name: causalfair
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site
validation:
  anchors: warn
nav:
  - Start:
      - README.md
      - docs/tutorial.md
      - docs/questions.md
      - docs/concepts.md
  - Reviews:
      - docs/pay-review.md
      - docs/lending-review.md
      - docs/hiring-review.md
  - Analyses:
      - docs/group-criteria.md
      - docs/everyday-audits.md
      - docs/matching.md
      - docs/graphs.md
      - docs/finding-a-graph.md
      - docs/path-effects.md
      - docs/selection.md
      - docs/bounds.md
      - docs/counterfactuals.md
      - docs/repair.md
      - docs/subjective-fairness.md
      - docs/decisions.md
  - Reference:
      - docs/command-line.md
      - docs/report.md
      - docs/data.md
      - datasets/README.md
      - docs/api.md
      - docs/measurements.md
      - docs/architecture.md
      - CHANGELOG.md
