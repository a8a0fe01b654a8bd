# NOT YET RUN. Its last step has passed only in a Slicer that was built from source on Linux.
# Once it has passed, remove that mark here and in docs/packaging.md.
name: Panel tests in desktop Slicer (not yet run)

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  panel:
    strategy:
      fail-fast: false
      matrix:
        slicer: ["5.10.0", "5.12.3"]
        system: [linux, win, macosx]
        include:
          - { system: linux, runner: ubuntu-24.04 }
          - { system: win, runner: windows-2025 }
          - { system: macosx, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Download Slicer
        env:
          QUERY: os=${{ matrix.system }}&stability=release&version=${{ matrix.slicer }}
        run: curl --fail --location --retry 3 --output download "https://download.slicer.org/download?$QUERY"

      - name: Install Slicer on Linux
        if: matrix.system == 'linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb libgl1-mesa-dri libglu1-mesa libpulse-mainloop-glib0 \
            libnss3 libasound2t64 qt5dxcb-plugin libxcb-util1
          mkdir "$RUNNER_TEMP/slicer"
          tar -xzf download -C "$RUNNER_TEMP/slicer" --strip-components 1
          echo "SLICER=$RUNNER_TEMP/slicer/Slicer" >> "$GITHUB_ENV"

      - name: Install Slicer on Windows
        if: matrix.system == 'win'
        shell: pwsh
        run: |
          Rename-Item download setup.exe
          $setup = Start-Process .\setup.exe -ArgumentList "/S", "/D=C:\Slicer" -Wait -PassThru
          if ($setup.ExitCode) { exit 1 }
          Add-Content $env:GITHUB_ENV "SLICER=C:/Slicer/Slicer.exe"

      - name: Install Slicer on macOS
        if: matrix.system == 'macosx'
        run: |
          sudo softwareupdate --install-rosetta --agree-to-license
          mv download slicer.dmg
          PAGER="cat" hdiutil attach slicer.dmg -nobrowse -mountpoint "$RUNNER_TEMP/image" <<< Y
          cp -R "$RUNNER_TEMP/image/Slicer.app" "$RUNNER_TEMP/"
          echo "SLICER=$RUNNER_TEMP/Slicer.app/Contents/MacOS/Slicer" >> "$GITHUB_ENV"

      - name: Install the archive, start Slicer again, and run the panel's tests
        run: python run.py test --slicer "$SLICER"
