#!/usr/bin/env bash
# Installs the package into empty projects, from a tarball and from a git URL, and uses it there.
# Usage: scripts/check-package.sh CHAIN_FOLDER [tarball]   (a folder with config.yaml and ranges/)
# It checks whichever Node is first on the PATH. With `tarball`, it leaves out the git URL.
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
  if find node_modules/verity-db -name '*.tsbuildinfo' | grep . ||
    grep -rl --include='*.d.ts' 'class ChainWriter' node_modules/verity-db; then
    echo "the package ships the compiler's cache or internal declarations" >&2
    exit 1
  fi
  local bin=node_modules/.bin
  $bin/verity-db init --datadir data --genesis "$chain/config.yaml"
  $bin/verity-db import --datadir data --workers 2 "$chain/ranges"
  $bin/verity-db verify --datadir data
  $bin/verity-db bench "$chain" --workers 0
  cp "$checkout/scripts/consumer/consumer.mts" .
  $bin/tsc --strict --module nodenext --target es2022 --types node consumer.mts
  timeout 120 node consumer.mjs
  for example in participation finality-monitor; do
    $bin/verity-db module run --datadir data "node_modules/verity-db/examples/$example/module.toml"
  done
  for example in "demo.js 50" node-loop.js loopback-sync.js; do
    timeout 120 node node_modules/verity-db/build/examples/$example >/dev/null
  done
  echo "The install from $1 works."
}

# Runs in a project that has only the engine.
try_network() {
  if [ -e node_modules/libp2p ]; then
    echo "libp2p came with the engine" >&2
    exit 1
  fi
  local refusal command
  refusal=$(timeout 60 node_modules/.bin/verity-db follow --datadir data --port 0 \
    --listen /ip4/127.0.0.1/udp/0/quic-v1 2>&1 || true)
  command=$(grep -o 'npm install .*' <<<"$refusal")
  $command --no-audit --no-fund --prefer-offline --ignore-scripts
  cp "$checkout/scripts/consumer/network.mts" .
  node_modules/.bin/tsc --strict --module nodenext --target es2022 --types node network.mts
  timeout 120 node network.mjs
  node node_modules/verity-db/build/examples/devnet/main.js
  echo "After the command that its error prints, follow works on Node $(node --version)."
}

npm pack --silent --pack-destination "$scratch"
if tar -xzOf "$scratch"/verity-db-*.tgz package/package.json | grep '"scripts"'; then
  echo "the package has scripts that need a checkout" >&2
  exit 1
fi
try_install tarball "$scratch"/verity-db-*.tgz --ignore-scripts --engine-strict
try_network
[ "${2:-}" != tarball ] || exit 0

# A repository of the working tree, so that this install sees uncommitted changes too.
mkdir "$scratch/source"
tar -c -C "$checkout" --exclude=./{.git,node_modules,dist,build} . | tar -x -C "$scratch/source"
git -C "$scratch/source" init --quiet
git -C "$scratch/source" add --all
git -C "$scratch/source" -c user.name=check -c user.email=check@localhost commit --quiet -m check
try_install git "git+file://$scratch/source"
