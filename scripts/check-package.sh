#!/usr/bin/env bash
# Installs the package into empty projects, from a tarball and from a git URL, and uses it there.
# Usage: scripts/check-package.sh CHAIN_FOLDER   (one with config.yaml and ranges/)
set -euo pipefail
chain=$(cd "${1:?give a chain folder}" && pwd)
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Usage: try_install NAME SPEC [NPM_FLAG...]
try_install() {
  mkdir "$scratch/$1"
  cd "$scratch/$1"
  echo '{ "private": true }' >package.json
  npm install --no-audit --no-fund --prefer-offline "${@:2}" typescript@5 @types/node@20
  if find node_modules/verity-db -name '*.tsbuildinfo' | grep .; then
    echo "the package ships the compiler's cache" >&2
    exit 1
  fi
  local bin=node_modules/.bin
  $bin/verity-db init --datadir data --genesis "$chain/config.yaml"
  $bin/verity-db import --datadir data --workers 2 "$chain/ranges"
  $bin/verity-db verify --datadir data
  cp "$checkout/scripts/consumer/consumer.mts" .
  $bin/tsc --strict --module nodenext --target es2022 --types node consumer.mts
  timeout 120 node consumer.mjs
  echo "The install from $1 works."
}

# A repository of the working tree, so that both installs see uncommitted changes too.
mkdir "$scratch/source"
tar -c --exclude=./{.git,node_modules,dist,build} . | tar -x -C "$scratch/source"
git -C "$scratch/source" init --quiet
git -C "$scratch/source" add --all
git -C "$scratch/source" -c user.name=check -c user.email=check@localhost commit --quiet -m check

npm pack --silent --pack-destination "$scratch"
try_install tarball "$scratch"/verity-db-*.tgz --ignore-scripts
try_install git "git+file://$scratch/source"
