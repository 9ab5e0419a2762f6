import { type BlockRef, parseRoot, type Root } from "../../shared/bytes.js";
import { messageOf, requireInteger, VerityError } from "../../shared/errors.js";
import type { SignedAggregatedAttestation } from "../../shared/ssz/containers.js";
import type { CallLimit } from "../chain/api-call-limiter.js";
import type { GossipKind } from "../chain/events.js";
import type { SignatureGroup } from "../fork-choice/vote-pools.js";
import { type BlockDeps, type BlockResult, GossipBlocks } from "./gossip-blocks.js";
import { GossipVotes, type VoteDeps } from "./gossip-votes.js";
import { createGossipMetrics } from "./metrics.js";
import { type GossipVerdict, refused } from "./verdict.js";
import { VerificationCache } from "./verification-cache.js";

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

export type GossipDeps = Omit<BlockDeps & VoteDeps, "verifications" | "gossipMetrics">;

const MAX_RESTRICTING_ROOTS = 256;

export function createGossip(given: GossipDeps): Gossip {
  const { calls, pools, metrics, logger } = given;
  const gossipMetrics = createGossipMetrics(metrics);
  const verifications = new VerificationCache(given.pool.verifies, calls.closing);
  const deps = { ...given, gossipMetrics, verifications };
  const blocks = new GossipBlocks(deps);
  const votes = new GossipVotes(deps);
  const { aggregate, attestation } = votes.waiting;
  const limits: Record<GossipKind, CallLimit> = {
    block: calls.limit("blocks", 256),
    aggregate: calls.limit("aggregates", 256),
    attestation: calls.limit("attestations", 8192),
  };
  const restrictions = calls.limit("restrictions of the head", 256);
  metrics.gauge(
    "verity_waiting_blocks",
    "Blocks that wait for a parent",
    () => blocks.waiting.size,
  );
  metrics.gauge(
    "verity_waiting_votes",
    "Aggregates and attestations that wait for a block",
    () => aggregate.size + attestation.size,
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
    const awaited = [blocks.waiting, aggregate, attestation].flatMap((pool) => pool.awaitedRoots());
    const held = blocks.waiting.parents();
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
        return given.writer.restrictHead(roots.map(parseRoot));
      }),
    drainSignatures: () => pools.drainSignatures(),
    aggregates: (stage) => pools.aggregates(stage),
  };
}
