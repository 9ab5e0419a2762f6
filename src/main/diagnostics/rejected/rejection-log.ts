import { LRUCache } from "lru-cache";
import { InFlight } from "../../../shared/async/in-flight.js";
import { type Rate, TokenBucket } from "../../../shared/async/token-bucket.js";
import { asBuffer, copyOf } from "../../../shared/bytes.js";
import type { ChainClock } from "../../../shared/clock.js";
import { printable } from "../../../shared/display/names.js";
import { messageOf } from "../../../shared/errors.js";
import { identifyBlocks } from "../../../shared/merkle/block-roots.js";
import { readHeader, splitSignedBlock } from "../../../shared/ssz/block-bytes.js";
import { MAX_BLOCK_BYTES } from "../../../shared/tasks/slab-block-layout.js";
import type { Counter, Logger, MetricRegistry } from "../../../shared/telemetry.js";
import type { NodeEvents } from "../../node/events.js";
import {
  digestOf,
  idOf,
  MAX_SAVED,
  type RejectedBlockStore,
  type RejectionRecord,
} from "./rejected-block-store.js";

export interface RejectionLogDeps {
  readonly store: RejectedBlockStore;
  readonly clock: ChainClock;
  readonly metrics: MetricRegistry;
  readonly logger: Logger;
}

type Identity = Pick<RejectionRecord, "slot" | "root" | "parentRoot" | "proposerIndex">;

/** A peer's blocks past this rate are only counted, so that a flood fills no log and wears no disk. */
const ratePerPeer = (slotMs: number): Rate => ({ burst: 32, perSecond: 1000 / slotMs });
const RATE_IN_ALL = { burst: 256, perSecond: 2 };
const MAX_NAME_LENGTH = 128;

function identify(ssz: Buffer): Identity {
  try {
    const [block] = identifyBlocks([ssz]);
    const { slot, proposerIndex, parentRoot } = readHeader(splitSignedBlock(ssz).prefix);
    const exact = (value: number): number | null => (Number.isSafeInteger(value) ? value : null);
    return {
      slot: exact(slot),
      root: block?.root ?? null,
      parentRoot,
      proposerIndex: exact(proposerIndex),
    };
  } catch {
    // The reason for the rejection says why it does not decode.
    return { slot: null, root: null, parentRoot: null, proposerIndex: null };
  }
}

function describe({
  slot,
  root,
  proposerIndex,
  peer,
  client,
  code,
  message,
}: RejectionRecord): string {
  const block = root
    ? `block ${root} at slot ${slot ?? "over 2^53"}, proposer ${proposerIndex ?? "over 2^53"},`
    : "a block that does not decode,";
  return `rejected ${block} from peer ${peer ?? "unknown"} (client ${client ?? "unknown"}): ${code}: ${message}`;
}

/** Logs and saves the blocks from peers that break the protocol's rules. */
export class RejectionLog {
  readonly #deps: RejectionLogDeps;
  readonly #count: Counter;
  /** A sync is offered the same block again and again. */
  readonly #reported = new LRUCache<string, true>({ max: 1024, ttl: 600_000 });
  readonly #peerRates = new LRUCache<string, TokenBucket>({ max: 1024 });
  readonly #rate = new TokenBucket(RATE_IN_ALL);
  readonly #saves = new InFlight("saves of rejected blocks");
  #savingBytes = 0;

  constructor(deps: RejectionLogDeps) {
    this.#deps = deps;
    this.#count = deps.metrics.counter("verity_rejected_blocks_total", "Invalid blocks from peers");
  }

  add({ ssz, error, sender: { peer, client } }: NodeEvents["blockRejected"]): void {
    this.#count.inc();
    // Repeats must not use up the rate, or they would hide a new block.
    const digest = digestOf(ssz);
    if (this.#reported.has(digest)) return;
    const peerRate =
      this.#peerRates.get(peer ?? "") ?? new TokenBucket(ratePerPeer(this.#deps.clock.slotMs));
    this.#peerRates.set(peer ?? "", peerRate);
    if (!peerRate.take(1) || !this.#rate.take(1)) return;

    const { logger, clock } = this.#deps;
    const identity = identify(asBuffer(ssz));
    const { code, message } = error;
    const record: RejectionRecord = {
      time: new Date(clock.genesisTime * 1000 + clock.elapsedMs()).toISOString(),
      ...identity,
      peer: peer === undefined ? null : printable(peer, MAX_NAME_LENGTH),
      client: client === undefined ? null : printable(client, MAX_NAME_LENGTH),
      code,
      message,
      sizeBytes: ssz.length,
    };
    logger.warn(`${describe(record)}; ${this.#save(digest, record, ssz)}`);
  }

  drain(): Promise<void> {
    return this.#saves.drain();
  }

  /** Starts to save the block, and says where. */
  #save(digest: string, record: RejectionRecord, ssz: Uint8Array): string {
    if (ssz.length > MAX_BLOCK_BYTES) return "not saved, as it is too long for a block";
    if (this.#savingBytes + ssz.length > MAX_SAVED.bytes) return "not saved, as the disk is busy";
    this.#reported.set(digest, true);
    const id = idOf(record.slot, digest);
    const copy = copyOf(ssz);
    this.#savingBytes += copy.length;
    this.#saves
      .run(() => this.#deps.store.save(id, record, copy))
      .catch((error: unknown) => {
        this.#reported.delete(digest);
        this.#deps.logger.warn(`cannot save rejected block ${id}: ${messageOf(error)}`);
      })
      .finally(() => {
        this.#savingBytes -= copy.length;
      });
    return `saved as ${this.#deps.store.pathOf(id) ?? id}`;
  }
}
