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
      - installing.md
      - Python quickstart: quickstart.md
      - C++ quickstart: quickstart-cpp.md
      - The runtime model: runtime.md
      - Guarantees and limits: guarantees.md
      - migration.md
      - benchmarks.md
      - changelog.md
  - Agents:
      - agents.md
      - agent-controls.md
      - cost.md
      - memory.md
      - workspace.md
      - runs.md
      - prompts.md
      - cli.md
      - testing.md
      - regression-tests.md
  - Graphs:
      - graphs.md
      - composition.md
      - prebuilt.md
      - journal.md
      - store.md
      - knowledge.md
      - drawing.md
      - workers.md
      - cpp.md
  - Packages:
      - Adapters:
          - OpenAI and compatible servers: packages/openai.md
          - Claude: packages/anthropic.md
          - xAI: packages/xai.md
          - Gemini: packages/gemini.md
          - Local models: packages/local.md
          - SQLite tools: packages/sqlite.md
          - HTTP tools: packages/http.md
          - MCP: packages/mcp.md
      - Plugins:
          - code-mode.md
          - kits.md
          - knowledge-kits.md
          - skills.md
          - swarms.md
          - governance.md
          - serving.md
          - chat-completions.md
          - front-ends.md
          - agent-server.md
          - postgres.md
          - Temporal: packages/temporal.md
          - OpenTelemetry: packages/otel.md
  - Operations:
      - operations.md
      - threads.md
      - console.md
  - Extend:
      - plugins.md
      - contract.md
      - Pages for the console: packages/console.md
      - architecture.md
