import type { Root } from "../../shared/bytes.js";
import type { SignedAggregatedAttestation } from "../../shared/ssz/types.js";
import type { CallGate } from "../chain/call-gate.js";
import type { PoolLimit, SignatureGroup } from "../fork-choice/vote-pools.js";
import type { Ingest } from "../ingest/ingest.js";
import type { Logger } from "../telemetry/logger.js";
import { type BlockResult, LiveBlocks } from "./live-blocks.js";
import { receiveAggregate, receiveAttestation, type VoteParts } from "./votes.js";

/** The calls of a `Database` that take single messages from the network. */
export interface Gossip {
  /**
   * Imports the SSZ of one `SignedBlock`, which must not change until this resolves. A bad block
   * throws the protocol's reason. One whose parent is unknown waits for it, unless `wait` is false.
   */
  importBlock(ssz: Uint8Array, options?: { readonly wait?: boolean }): Promise<BlockResult>;
  /** The roots that waiting blocks miss: what to ask peers for. */
  missingRoots(): Root[];
  /** Checks the SSZ of a `SignedAggregatedAttestation`, pools it, and adds its pending votes. */
  submitAggregate(ssz: Uint8Array): Promise<void>;
  /** Checks the SSZ of a `SignedAttestation` and, unless `keepSignature` is false, pools it. */
  submitAttestation(ssz: Uint8Array, options?: { readonly keepSignature?: boolean }): Promise<void>;
  /** Empties the signature pool, for an aggregator. */
  drainSignatures(): SignatureGroup[];
  /** The pooled aggregates, oldest first, for a block builder. Do not change them. */
  aggregates(stage: "pending" | "known"): readonly SignedAggregatedAttestation[];
}

export interface GossipParts extends VoteParts {
  readonly gate: CallGate;
  readonly ingest: Ingest;
  readonly logger: Logger;
  readonly waitingPool: PoolLimit;
}

export function createGossip(parts: GossipParts): Gossip {
  const { gate, ingest, forkChoice, pools, metrics, logger } = parts;
  const live = new LiveBlocks(ingest, forkChoice.tree, logger, parts.waitingPool);
  const blocks = gate.lane("blocks", 256);
  const aggregates = gate.lane("aggregates", 256);
  const attestations = gate.lane("attestations", 8192);
  ingest.afterResponse(() => live.adopt());
  metrics.gauge("verity_waiting_blocks", "Blocks that wait for a parent", () => live.waiting.size);
  return {
    importBlock: (ssz, { wait = true } = {}) => blocks.write(() => live.import(ssz, wait)),
    missingRoots: () => live.waiting.missingRoots(),
    submitAggregate: (ssz) => aggregates.write(() => receiveAggregate(parts, ssz)),
    submitAttestation: (ssz, { keepSignature = true } = {}) =>
      attestations.write(() => receiveAttestation(parts, ssz, keepSignature)),
    drainSignatures: () => pools.drainSignatures(),
    aggregates: (stage) => pools.aggregates(stage),
  };
}
