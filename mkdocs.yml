site_name: tfagents-lite
use_directory_urls: false # So that site/index.html can be opened with no server.
exclude_docs: tools/
hooks: [docs/tools/linked_files.py]
strict: true

theme:
  name: readthedocs
extra_css: [tables.css]

markdown_extensions:
  - toc: { permalink: true, toc_depth: 3 }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - README.md
  - Start:
      - start/getting-started.md
      - start/from-logs.md
      - start/from-tf-agents.md
      - start/from-dopamine-or-sb3.md
  - How-to:
      - how-to/configuration.md
      - how-to/environments.md
      - how-to/batched.md
      - how-to/goals.md
      - how-to/datasets.md
      - how-to/atari.md
      - how-to/speed.md
      - how-to/checkpoints.md
      - how-to/fine-tuning.md
      - how-to/evaluation.md
      - how-to/export.md
      - how-to/sweeps.md
      - how-to/tuning.md
      - how-to/reports.md
      - how-to/tracking.md
      - how-to/own-loop.md
      - how-to/extending.md
      - how-to/adding-an-agent.md
  - Agents:
      - agents/choosing.md
      - agents/dqn.md
      - agents/pqn.md
      - agents/ppo.md
      - agents/continuous-control.md
      - agents/offline.md
      - agents/imitation.md
      - agents/replay.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/functions.md
      - reference/runner.md
      - reference/environments.md
      - reference/agents.md
      - reference/networks.md
      - reference/replay.md
      - reference/optimizers.md
      - reference/run-folder.md
      - reference/baselines.md
      - reference/benchmarks.md
      - reference/architecture.md
      - Changelog: repository/CHANGELOG.md
