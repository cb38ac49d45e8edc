name: CI

on:
  push:
    branches: [main]
    tags: ['*']
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      # The last version is the default, and Gradle finds the other in Maven's toolchains file.
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: |
            25
            17
      - uses: actions/setup-python@v6
        with:
          python-version: '3.11'
      # A newer clippy may have new lints.
      - run: rustup default 1.95.0
      - run: .ci/run
      - name: Build the release
        if: github.ref_type == 'tag'
        run: ./gradlew --console=plain "-PprojectUrl=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" dist
      - uses: actions/upload-artifact@v4
        if: github.ref_type == 'tag'
        with:
          name: rmm-rs-release
          path: build/dist
          if-no-files-found: error
