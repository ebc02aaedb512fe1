# `make docs` builds this into build/manual. scripts/manual.py adds the pages that are not in docs/.
site_name: AgentCore
site_description: A plugin-based agent SDK on a native C++20 graph runtime.
site_dir: build/manual
use_directory_urls: false  # So that it opens from the disk.
watch: [README.md, CHANGELOG.md]
hooks: [scripts/manual.py]

theme:
  name: material
  font: false  # The site loads nothing from elsewhere.
  features: [content.code.copy, navigation.footer, navigation.prune, navigation.tabs, toc.follow]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: black}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: black}
extra_css: [manual.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: ["*/src", "*/*/src"]
          options:
            allow_inspection: false
            docstring_options: {warn_missing_types: false}
            docstring_style: google
            extensions: [unpack_typeddict]
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - AgentCore: index.md
      - start/installing.md
      - start/first-agent.md
      - start/tools.md
      - start/models.md
      - start/prompts.md
      - start/streaming.md
      - start/threads.md
      - start/approvals.md
      - start/first-graph.md
  - Recipes:
      - recipes/web-front-end.md
      - recipes/staff-approval.md
      - recipes/answer-from-documents.md
      - recipes/coding-agent.md
      - recipes/test-a-prompt-change.md
      - recipes/cost-by-customer.md
      - recipes/background-runs.md
      - recipes/move-from-langgraph.md
      - recipes/several-machines.md
      - recipes/write-a-plugin.md
  - Reference:
      - Agents:
          - reference/agents.md
          - reference/prompts.md
          - reference/testing.md
          - reference/swarms.md
      - Models:
          - OpenAI and compatible servers: packages/openai.md
          - Claude: packages/anthropic.md
          - Gemini: packages/gemini.md
          - xAI: packages/xai.md
          - Local models: packages/local.md
      - Tools:
          - reference/toolsets.md
          - reference/documents.md
          - MCP: packages/mcp.md
          - HTTP APIs: packages/http.md
          - SQLite: packages/sqlite.md
          - reference/governance.md
      - Graphs:
          - reference/graphs.md
          - reference/graph-knowledge.md
          - reference/forms-and-tasks.md
          - reference/cpp.md
      - In production:
          - reference/crashes.md
          - reference/storage.md
          - reference/server.md
          - reference/protocols.md
          - reference/console.md
          - reference/cli.md
          - operations.md
          - Temporal: packages/temporal.md
          - OpenTelemetry: packages/otel.md
      - Plugins:
          - reference/contract.md
          - Pages for the console: packages/console.md
  - Project:
      - benchmarks.md
      - changelog.md
      - architecture.md
