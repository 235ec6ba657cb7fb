# Crawls the newest releases each night, and publishes the symbol index as static files. See docs/guides/symbol-index.md.
name: Symbol index

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: symbol-index

jobs:
  crawl:
    runs-on: ubuntu-latest
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/cache/restore@v4
        with:
          path: crawl-cache
          key: crawl-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: crawl-
      - name: Crawl
        timeout-minutes: 280
        # Exit code 1 means that a project has no wheel for the targets. The index is whole without it.
        run: |
          abisolve crawl --list index_cache/crawl.toml --cache-dir crawl-cache --output site || test $? = 1
          abisolve index info site
          abisolve cache prune --cache-dir crawl-cache
      # After a failure too, so that the next run goes on from there.
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: crawl-cache
          key: crawl-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site

  publish:
    needs: crawl
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
