#!/bin/sh
# Runs Gradle: one on PATH, else the pinned version from conda-forge, else the official distribution.
set -eu

VERSION=9.3.1
SHA256=b266d5ff6b90eada6dc3b20cb090e3731302e553a27c5d3e4df1f0d76beaff06
project=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rmm-rs
home=$cache/gradle-$VERSION

say() { echo "gradlew: $*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

# Linux distributions still ship Gradle 4, which cannot read this build.
usable_on_path() {
  have gradle || return 1
  major=$(gradle --version 2>/dev/null | sed -n 's/^Gradle \([0-9]*\).*/\1/p')
  [ "${major:-9}" -ge 9 ] || { say "ignoring Gradle $major on PATH; this build needs 9"; return 1; }
}

from_conda() {
  for tool in micromamba conda; do
    have $tool || continue
    say "fetching Gradle $VERSION from conda-forge"
    $tool create --yes --quiet --no-deps --override-channels --channel conda-forge \
      --prefix "$work/conda" "gradle=$VERSION" >&2 || continue
    cp -RL "$work/conda/share/gradle-$VERSION" "$work/" && return
  done
  return 1
}

download() {
  if have curl; then curl --fail --silent --show-error --location --output "$2" "$1"; else wget -q -O "$2" "$1"; fi
}

from_distribution() {
  url=${GRADLE_DISTRIBUTIONS:-https://services.gradle.org/distributions}/gradle-$VERSION-bin.zip
  say "fetching $url"
  download "$url" "$work/gradle.zip" || return 1
  expected=${GRADLE_SHA256:-$SHA256}
  actual=$(sha256sum "$work/gradle.zip" | cut -c1-64)
  [ "$actual" = "$expected" ] || { say "the download's SHA-256 is $actual, not $expected"; return 1; }
  (cd "$work" && "${JAVA_HOME:+$JAVA_HOME/bin/}jar" xf gradle.zip)
}

if usable_on_path; then
  gradle=gradle
else
  gradle=$home/dist/bin/gradle
  if [ ! -x "$gradle" ]; then
    mkdir -p "$home"
    work=$(mktemp -d "$cache/fetch.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    from_conda || from_distribution || { say "could not get Gradle $VERSION; put it on PATH"; exit 1; }
    chmod +x "$work/gradle-$VERSION/bin/gradle"
    # Another run may have got there first.
    mv -T "$work/gradle-$VERSION" "$home/dist" 2>/dev/null || [ -x "$gradle" ]
    rm -rf "$work"
  fi
fi

exec "$gradle" --project-dir "$project" "-PinvokedFrom=$PWD" "$@"
