name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        # The build takes about 9 GB. In a public repository the Linux runners have 16 GB and the Intel Mac 14 GB.
        # The Arm Mac has 7 GB, so the Intel one builds for both.
        # Linux builds in Amazon Linux, whose glibc 2.34 is older than the runner's, so the binary runs on more systems.
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "amazonlinux:2023" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "amazonlinux:2023" }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 120
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - name: Install the build tools
        if: matrix.container
        run: |
          dnf install --assumeyes gcc git gzip tar
          curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          rustup default stable
      - name: Check that the tag is the crate's version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: cargo build --release --locked --target "$TARGET"
      - name: Run the demo
        # The Intel Mac cannot run what it built for Arm.
        if: matrix.target != 'aarch64-apple-darwin'
        run: '"target/$TARGET/release/sgtui" --demo groups'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/${{ matrix.target }}/release/sgtui
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: binaries
      - name: Collect the dependencies' licences
        run: .ci/notices >THIRD-PARTY-NOTICES
      - name: Pack the archives
        run: |
          # Artifacts lose their modes.
          chmod +x binaries/*/sgtui
          sgtui=binaries/x86_64-unknown-linux-gnu/sgtui
          mkdir -p common/completions dist
          cp README.md LICENSE-APACHE LICENSE-MIT THIRD-PARTY-NOTICES common
          "$sgtui" man >common/sgtui.1
          "$sgtui" completions bash >common/completions/sgtui.bash
          "$sgtui" completions zsh >common/completions/_sgtui
          "$sgtui" completions fish >common/completions/sgtui.fish
          for folder in binaries/*; do
            name="sgtui-$GITHUB_REF_NAME-${folder#binaries/}"
            cp -R common "$name"
            cp "$folder/sgtui" "$name"
            tar --owner=0 --group=0 -czf "dist/$name.tar.gz" "$name"
          done
          cd dist
          sha256sum -- *.tar.gz >SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
