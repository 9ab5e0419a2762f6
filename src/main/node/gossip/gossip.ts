import { type BlockRef, parseRoot, type Root } from "../../../shared/bytes.js";
import type { SignatureScheme } from "../../../shared/chain-parameters.js";
import type { ChainClock } from "../../../shared/clock.js";
import { MIB, VALIDATOR_REGISTRY_LIMIT } from "../../../shared/constants.js";
import { messageOf, requireInteger, VerityError } from "../../../shared/errors.js";
import type { PoolLimit } from "../../../shared/fair-share.js";
import type { SignedAggregatedAttestation } from "../../../shared/ssz/containers.js";
import type { Logger, MetricRegistry } from "../../../shared/telemetry.js";
import type { CallLimit, CallLimiter } from "../../engine/call-limiter.js";
import type { ChainWriter } from "../../engine/chain/writes/chain-writer.js";
import type { ForkChoice } from "../../engine/fork-choice/fork-choice.js";
import type { SignatureGroup, VotePools } from "../../engine/fork-choice/vote-pools.js";
import type { Ingest } from "../../engine/ingest/ingest.js";
import type { SingleBlocks } from "../../engine/ingest/single-blocks.js";
import type { WorkerPool } from "../../engine/pool/worker-pool.js";
import type { EventBus, GossipKind } from "../events.js";
import { type BlockResult, GossipBlocks } from "./gossip-blocks.js";
import { GossipVotes } from "./gossip-votes.js";
import { createGossipMetrics } from "./metrics.js";
import { type GossipVerdict, refused } from "./verdict.js";
import { GossipVerifier } from "./verification.js";
import { WaitingPool } from "./waiting-pool.js";

/** How to take one message from gossip. */
export interface GossipOptions {
  /** Who sent it, such as a peer id. The `dropped` event gives it back. */
  readonly source?: string;
  /** The name of the sender's software, for the log of rejected blocks. */
  readonly client?: string;
  /** Whether a single attestation is pooled for `drainSignatures`. Default true. */
  readonly keepSignature?: boolean;
}

/** The calls of a `Database` that take single messages from the network. */
export interface Gossip {
  /**
   * Takes in the SSZ of one message, which must not change until this resolves, and says what
   * gossipsub is to do with it. Only a wrong argument throws. A message that names an unknown block
   * waits for it; if it then fails, a `dropped` event says so.
   */
  receiveGossip(kind: GossipKind, ssz: Uint8Array, options?: GossipOptions): Promise<GossipVerdict>;
  /**
   * Imports the SSZ of one `SignedBlock`, which must not change until this resolves, and then its
   * waiting descendants. A bad block throws the protocol's reason. One whose parent is unknown waits
   * for it, unless `wait` is false.
   */
  importBlock(ssz: Uint8Array, options?: { readonly wait?: boolean }): Promise<BlockResult>;
  /** The roots that waiting blocks and votes miss: what to ask peers for. */
  missingRoots(): Root[];
  /** Checks the SSZ of a `SignedAggregatedAttestation`, pools it, and adds its pending votes. */
  submitAggregate(ssz: Uint8Array): Promise<void>;
  /** Sends the `gossipBlock` event as `receiveGossip` does, but neither checks nor stores the block. Returns the block if it decodes. */
  announceBlock(ssz: Uint8Array): BlockRef | undefined;
  /** Checks the SSZ of a `SignedAttestation` and, unless `keepSignature` is false, pools it. */
  submitAttestation(ssz: Uint8Array, options?: { readonly keepSignature?: boolean }): Promise<void>;
  /**
   * Keeps the head on the chain of one of these blocks, at most 256, whatever the votes say. It is for
   * a node that cannot verify votes. A block counts once it is stored, unless it is an ancestor of another
   * of them or does not descend from the justified block. It lasts until the next call, or until `close`.
   */
  restrictHead(roots: readonly Root[]): Promise<void>;
  /** Empties the signature pool, for an aggregator. */
  drainSignatures(): SignatureGroup[];
  /** The pooled aggregates, oldest first, for a block builder. Do not change them. */
  aggregates(stage: "pending" | "known"): readonly SignedAggregatedAttestation[];
}

export interface GossipDeps {
  readonly calls: CallLimiter;
  readonly singleBlocks: SingleBlocks;
  readonly ingest: Pick<Ingest, "afterResponse">;
  readonly writer: ChainWriter;
  readonly forkChoice: ForkChoice;
  readonly pools: VotePools;
  readonly pool: WorkerPool;
  readonly clock: ChainClock;
  readonly scheme: SignatureScheme;
  readonly waitingBlocks: PoolLimit;
  readonly metrics: MetricRegistry;
  readonly events: EventBus;
  readonly logger: Logger;
}

const MAX_RESTRICTING_ROOTS = 256;
const WAITING_AGGREGATES: PoolLimit = { entries: 256, bytes: 32 * MIB };
/** A whole registry may vote for one late block. */
const WAITING_ATTESTATIONS: PoolLimit = { entries: VALIDATOR_REGISTRY_LIMIT, bytes: 16 * MIB };

export function createGossip(deps: GossipDeps): Gossip {
  const { calls, singleBlocks, writer, forkChoice, pools, clock, scheme, metrics, events, logger } =
    deps;
  const gossipMetrics = createGossipMetrics(metrics);
  const verifier = new GossipVerifier(deps.pool, gossipMetrics.verification, calls.closing);
  const waitingPool = (kind: GossipKind, limit: PoolLimit): WaitingPool =>
    new WaitingPool(kind, limit, { calls, clock, forkChoice, verifier, events, logger });
  const waiting = {
    block: waitingPool("block", deps.waitingBlocks),
    aggregate: waitingPool("aggregate", WAITING_AGGREGATES),
    attestation: waitingPool("attestation", WAITING_ATTESTATIONS),
  };
  deps.ingest.afterResponse(() => waiting.block.releaseReady());
  const blocks = new GossipBlocks({
    waiting: waiting.block,
    copies: calls.limit("copies of waiting blocks", 32),
    singleBlocks,
    verifier,
    forkChoice,
    clock,
    events,
    logger,
  });
  const votes = new GossipVotes({
    waiting: { aggregate: waiting.aggregate, attestation: waiting.attestation },
    metrics: gossipMetrics,
    verifier,
    forkChoice,
    pools,
    writer,
    clock,
    scheme,
    events,
    logger,
  });
  const limits: Record<GossipKind, CallLimit> = {
    block: calls.limit("blocks", 256),
    aggregate: calls.limit("aggregates", 256),
    attestation: calls.limit("attestations", 8192),
  };
  const restrictions = calls.limit("restrictions of the head", 256);
  metrics.gauge("verity_waiting_blocks", "Blocks that wait for a parent", () => waiting.block.size);
  metrics.gauge(
    "verity_waiting_votes",
    "Aggregates and attestations that wait for a block",
    () => waiting.aggregate.size + waiting.attestation.size,
  );

  function admit<T>(kind: GossipKind, ssz: Uint8Array, work: () => Promise<T>): Promise<T> {
    return limits[kind].write(() => {
      gossipMetrics.sizeBytes[kind].observe(ssz.length);
      return work();
    });
  }

  function verdictOnError(error: unknown): GossipVerdict {
    if (error instanceof VerityError) return refused(error);
    logger.error(`cannot judge a gossip message: ${messageOf(error)}`);
    return { verdict: "ignore", message: messageOf(error) };
  }

  async function receiveGossip(
    kind: GossipKind,
    ssz: Uint8Array,
    { source, client, keepSignature = true }: GossipOptions = {},
  ): Promise<GossipVerdict> {
    if (!Object.hasOwn(limits, kind) || !(ssz instanceof Uint8Array)) {
      const message = 'give the kind, "block", "aggregate" or "attestation", and then bytes';
      throw new VerityError("INVALID_ARGUMENT", message);
    }
    const result = await admit(kind, ssz, () =>
      kind === "block"
        ? blocks.receive(ssz, { peer: source, client })
        : votes.receive(kind, ssz, source, keepSignature),
    ).catch(verdictOnError);
    const { verdict, code, message, missingRoot } = result;
    const from = source === undefined ? "" : ` from ${JSON.stringify(source)}`;
    if (code) logger.debug(`${verdict} the ${kind}${from}: ${message}`);
    return missingRoot ? { ...result, missingRoot: blocks.oldestMissing(missingRoot) } : result;
  }

  function missingRoots(): Root[] {
    const awaited = Object.values(waiting).flatMap((pool) => pool.awaitedRoots());
    const held = waiting.block.parents();
    return [...new Set(awaited)].filter((root) => !held.has(root));
  }

  return {
    receiveGossip,
    importBlock: (ssz, { wait = true } = {}) => admit("block", ssz, () => blocks.import(ssz, wait)),
    announceBlock: (ssz) => blocks.announce(ssz),
    missingRoots,
    submitAggregate: (ssz) => admit("aggregate", ssz, () => votes.submit("aggregate", ssz, false)),
    submitAttestation: (ssz, { keepSignature = true } = {}) =>
      admit("attestation", ssz, () => votes.submit("attestation", ssz, keepSignature)),
    restrictHead: (roots) =>
      restrictions.write(() => {
        requireInteger("the number of roots", roots.length, 0, MAX_RESTRICTING_ROOTS);
        return writer.restrictHead(roots.map(parseRoot));
      }),
    drainSignatures: () => pools.drainSignatures(),
    aggregates: (stage) => pools.aggregates(stage),
  };
}
