# Builds the website, and publishes it on GitHub Pages. See "On GitHub" in docs/authors.md.
name: Website

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

concurrency:
  group: website
  cancel-in-progress: false # A deployment that has begun is left to finish.

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    permissions:
      contents: read
      pages: read # To learn the site's address.
    steps:
      # This comes first, so that the run ends at once if Pages is not turned on.
      - id: pages
        uses: actions/configure-pages@v6
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements*.txt
      - name: Keep the pretrained models between runs
        uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface/hub
          key: models-website-${{ hashFiles('solutions/gptref/io/hub.py') }}
          restore-keys: models-
      # `site` itself decides which of the chapters' runs still hold, so any recent cache will do.
      - name: Keep the chapters' runs between builds
        uses: actions/cache@v5
        with:
          path: ~/.cache/gptcourse/site
          key: chapter-runs-${{ github.sha }}
          restore-keys: chapter-runs-
      - name: Build the site
        env:
          ADDRESS: ${{ steps.pages.outputs.base_url }}
        run: python course.py site --out site --url "$ADDRESS"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write # Proves to Pages that the deployment comes from this workflow.
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
