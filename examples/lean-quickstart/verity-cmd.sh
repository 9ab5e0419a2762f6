#!/bin/bash
# lean-quickstart sources this for each node named verity_N. Copy it to client-cmds/, and put
# verity-db on the PATH. The database gets a folder of its own, as the tool's logs lie beside it.

verity_validators=$(ls "$configDir/validators.yaml" 2>/dev/null || true)
node_setup="binary"
node_binary="verity-db follow \
  --genesis '$configDir/config.yaml' \
  --bootnodes '$configDir/nodes.yaml' \
  ${verity_validators:+--validators '$verity_validators'} \
  --node-key '$configDir/$item.key' \
  --datadir '$dataDir/$item/db' \
  --listen /ip4/${verityHost:-0.0.0.0}/udp/$quicPort/quic-v1 \
  --host ${verityHost:-0.0.0.0} \
  --api-port ${apiPort:-$httpPort} \
  --metrics-port $metricsPort \
  ${checkpoint_sync_url:+--checkpoint-url '$checkpoint_sync_url'}"
