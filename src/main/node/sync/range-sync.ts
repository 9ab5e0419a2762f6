// A sync is a series of passes, each over a stretch of slots:
//
//   1. A forward pass from our head, with every peer.
//   2. While a peer's head is still missing, that peer leads a search for where its chain joins ours.
//   3. Backfill, which gives way to step 2 whenever a peer reports a new head.
//
// A pass works in steps, and sleeps between them until something has happened. `penalties.ts` says
// what a peer's faults cost it, and `decide-outcome.ts` how the sync ended.

import type { Root } from "../../../shared/bytes.js";
import { isRejection, VerityError } from "../../../shared/errors.js";
import type { ReceivedChunk } from "../../engine/ingest/response-reader.js";
import type { BufferPool } from "../../engine/pool/buffer-pool.js";
import { BackfillPass } from "./backfill-pass.js";
import { BatchQueue } from "./batch.js";
import { decideOutcome } from "./decide-outcome.js";
import type { download } from "./download.js";
import { DownloadMemory } from "./download-memory.js";
import { ForwardPass, type Unconnected } from "./forward-pass.js";
import { type CommittedBlocks, type FailedBlock, type ImportChunks, Importer } from "./importer.js";
import { endSlotFor, isNearClock, type LocalChain, wantsHead } from "./local-chain.js";
import { LookupPass } from "./lookup-pass.js";
import type { Pass, PassDeps } from "./pass.js";
import type { PeerSet, SyncPeer } from "./peer-set.js";
import { ProgressMeter } from "./progress-meter.js";
import { Requests } from "./requests.js";
import { Scheduler } from "./scheduler.js";
import type { GateLimits } from "./status-gate.js";
import { type PeerState, SyncPeers } from "./sync-peers.js";
import { SyncTimer } from "./timer.js";
import type { Failure, FetchResult, SyncOptions, SyncResult } from "./types.js";

/** All that a sync does to the rest of the node. */
export interface SyncDeps {
  readonly chain: LocalChain;
  readonly buffers: Pick<BufferPool, "take">;
  readonly download: typeof download;
  readonly importChunks: ImportChunks;
  /** The error may be this node's own. */
  onRejected(chunk: ReceivedChunk, error: unknown, peer: SyncPeer): void;
  /** Blocks above the head have been shown to exist. */
  onNewerBlocks(): void;
}

export interface SyncSettings extends SyncOptions {
  readonly signal: AbortSignal;
  readonly timeoutMs: number;
  readonly aheadBytes: number;
  /** It is a call of `fetchBlock`. */
  readonly isLookup?: boolean;
}

/** Once our own verifier or worker has failed this often since the last commit, each further copy gets one try. */
const MAX_CRASHES = 3;
const FIRST_STEP_SLOTS = 8;

function gateLimitsOf({
  announcedOnly,
  aheadBytes,
  isLookup,
}: SyncSettings): GateLimits | undefined {
  if (!announcedOnly) return undefined;
  // A lookup's blocks all lead to one root, and none may pass before that has come.
  const bytes = isLookup ? Number.POSITIVE_INFINITY : aheadBytes;
  return { descendantBytes: bytes / 4, memoryBytes: bytes / 2 };
}

/** One call of `syncFrom`, or of `fetchBlock`. */
export class RangeSync {
  readonly #deps: SyncDeps;
  readonly #settings: SyncSettings;
  readonly #timer = new SyncTimer();
  readonly #peers: SyncPeers;
  readonly #memory: DownloadMemory;
  readonly #meter: ProgressMeter | undefined;
  readonly #stored = { imported: 0, backfilled: 0 };
  /** Failures of our own verifier or worker since the last commit. */
  #crashes = 0;
  /** The last copy of a block that was given up after those. */
  #unverifiable: FailedBlock | undefined;

  constructor(deps: SyncDeps, sources: readonly SyncPeer[] | PeerSet, settings: SyncSettings) {
    const { chain, buffers } = deps;
    const { aheadBytes, onFault, onStatus } = settings;
    const timer = this.#timer;
    const peers = new SyncPeers(sources, chain, timer, onFault);
    const storedBlocks = (): number => this.#stored.imported + this.#stored.backfilled;
    this.#deps = deps;
    this.#settings = settings;
    this.#peers = peers;
    this.#memory = new DownloadMemory(aheadBytes, buffers, timer.wake);
    this.#meter = onStatus && new ProgressMeter({ chain, peers, timer, storedBlocks, onStatus });
    settings.signal.addEventListener("abort", timer.wake, { once: true });
  }

  /** Call it when the peers change, or when the chain does by another way than this sync. */
  readonly wake = this.#timer.wake;

  /** Runs passes until no peer has more to give. */
  async run(): Promise<SyncResult> {
    const { chain } = this.#deps;
    const { signal } = this.#settings;
    const peers = this.#peers;
    if (peers.toFollow.length > 0) await this.#runForward(chain.headSlot() + 1);
    for (let isDone = false; !isDone && !signal.aborted; ) {
      // A pass may end without ever waiting, and other work must still get a turn.
      this.wake();
      await this.#sleep();
      const toFollow = peers.toFollow.sort((a, b) => b.score.value - a.score.value);
      const leader = toFollow.find(({ backoffUntilMs }) => this.#timer.hasPassed(backoffUntilMs));
      if (leader) await this.#syncToHeadOf(leader);
      else if (toFollow.length > 0) await this.#sleep();
      else isDone = !(await this.#backfill());
    }
    const outcome = signal.aborted ? "aborted" : decideOutcome(peers, chain);
    this.#meter?.onEnd(outcome === "synced");
    if (this.#unverifiable && !signal.aborted) this.#throwIfStillNeeded(this.#unverifiable);
    const { head, servedFromSlot } = chain.status();
    return { outcome, head, ...this.#stored, servedFromSlot, faults: peers.faults };
  }

  /** One pass, which fetches a block and its missing ancestors from the only peer. */
  async lookUp(root: Root): Promise<FetchResult> {
    const [peer] = this.#peers.usable;
    if (peer && !this.#deps.chain.has(root))
      await this.#runPass(new LookupPass(this.#startPass(), peer, root));
    return { imported: this.#stored.imported, faults: this.#peers.faults };
  }

  /**
   * Runs passes from ever lower slots until the leader's chain connects: 8 slots lower, then 16 more,
   * and so on. If the leader refuses a start, the next lies halfway back up.
   */
  async #syncToHeadOf(leader: PeerState): Promise<void> {
    const { chain } = this.#deps;
    const floor = chain.checkpointSlot() + 1;
    this.#peers.phase = "forward";
    // Its chain joins ours below this slot.
    let ceiling = endSlotFor(chain, leader.head);
    let start = Math.min(chain.headSlot() + 1, ceiling - 1);
    let stepSlots = FIRST_STEP_SLOTS;
    let unconnected: Unconnected | undefined;
    while (Math.max(floor, leader.lowestServed) < ceiling) {
      if (leader.lowestServed <= floor) start = Math.max(start, floor);
      else if (start < leader.lowestServed)
        start = Math.floor((leader.lowestServed + ceiling - 1) / 2);
      const pass = await this.#runForward(start, leader);
      const wasRefused = start < leader.lowestServed && !pass.importer.hasCommitted;
      if (pass.unconnected) {
        unconnected = pass.unconnected;
        ceiling = start;
        start -= stepSlots;
        stepSlots *= 2;
      } else if (!wasRefused) {
        return;
      }
    }
    this.#peers.penalize(leader, "unconnected", whyUnconnected(leader, floor, unconnected));
  }

  async #runForward(start: number, leader?: PeerState): Promise<ForwardPass> {
    const { rangeSlots, aheadBytes } = this.#settings;
    const options = { start, leader, rangeSlots, aheadBytes };
    const pass = new ForwardPass(this.#startPass(), options);
    await this.#runPass(pass);
    return pass;
  }

  /** Returns whether there was anything to fetch, and a peer to ask. */
  async #backfill(): Promise<boolean> {
    const range = this.#settings.backfill ? this.#deps.chain.backfillRange() : undefined;
    if (!range) return false;
    this.#peers.phase = "backfill";
    return this.#runPass(new BackfillPass(this.#startPass(), range));
  }

  #startPass(): PassDeps {
    const { chain, importChunks, onNewerBlocks } = this.#deps;
    const queue = new BatchQueue();
    this.#peers.startPass((excluded) => queue.requeueAllOf(excluded));
    const importer = new Importer({
      chain,
      importChunks,
      gateLimits: gateLimitsOf(this.#settings),
      onNewerBlocks,
      onCommit: (blocks) => this.#onCommit(blocks),
      onClose: this.wake,
    });
    return { chain, peers: this.#peers, queue, importer };
  }

  /** Returns whether any peer could be asked. */
  async #runPass(pass: Pass): Promise<boolean> {
    const { chain, download, onRejected } = this.#deps;
    const { signal, timeoutMs, rangeSlots } = this.#settings;
    const { queue, peers, importer } = pass;
    const memory = this.#memory;
    const timer = this.#timer;
    const requests = new Requests({
      queue,
      peers,
      memory,
      timer,
      importer,
      timeoutMs,
      download,
      onRejected,
    });
    const scheduler = new Scheduler({ pass, requests, memory, timer, rangeSlots });
    const checkpointSlot = chain.checkpointSlot();
    // After a move to a checkpoint, blocks that an honest peer has sent may no longer connect.
    const hasMoved = (): boolean => chain.checkpointSlot() !== checkpointSlot;
    let couldAsk = false;
    try {
      while (!importer.isClosed && !signal.aborted && !hasMoved()) {
        requests.endFinished();
        if (!pass.advance()) break;
        couldAsk = true;
        scheduler.endLateRequests();
        scheduler.sendRequests();
        this.#meter?.onStep(pass);
        await this.#sleep();
      }
    } finally {
      queue.remove();
      await importer.finish((block) => hasMoved() || this.#onImportFailure(block));
    }
    return couldAsk;
  }

  async #sleep(): Promise<void> {
    await this.#timer.sleep();
    this.#peers.refresh();
  }

  #onCommit({ imported, backfilled, last, senders }: CommittedBlocks): void {
    this.#stored.imported += imported;
    this.#stored.backfilled += backfilled;
    this.#crashes = 0;
    this.#peers.onCommit(senders);
    this.wake();
    if (last) this.#settings.onProgress?.(last);
  }

  #onImportFailure(block: FailedBlock): void {
    if (this.#settings.signal.aborted) return;
    const { peer, failure } = block;
    // An empty proof is how a peer says that it holds none.
    const lacksProof = failure.code === "INVALID_BLOCK_PROOF" && !block.hasProof;
    if (!lacksProof) this.#deps.onRejected(block.chunk, failure, peer.source);
    if (lacksProof || failure.code === "BLOCK_TOO_FAR_IN_FUTURE") {
      this.#peers.penalize(peer, "useless", failure);
    } else if (isRejection(failure)) {
      this.#peers.penalize(peer, "invalid", failure);
    } else if (++this.#crashes >= MAX_CRASHES) {
      // It may be this copy of the block that the verifier cannot take, so another peer's is tried.
      this.#unverifiable = block;
      this.#peers.penalize(peer, "unverifiable");
    }
  }

  /** Throws this node's own failure on a block, unless the sync did without that copy. */
  #throwIfStillNeeded({ failure, peer, slot }: FailedBlock): void {
    const { chain } = this.#deps;
    const isHeadConfirmed =
      this.#peers.atOurHead.length > 0 && (this.#stored.imported > 0 || isNearClock(chain));
    const isNeeded =
      slot <= chain.checkpointSlot()
        ? chain.wantedRootAt(slot) !== undefined
        : wantsHead(chain, peer.head) && !isHeadConfirmed;
    if (isNeeded) throw new VerityError(failure.code, failure.message, { slot });
  }
}

/** Tells a leader that has pruned what we need from one on another chain. */
function whyUnconnected(leader: PeerState, floor: number, block: Unconnected | undefined): Failure {
  const slot = block?.slot ?? floor;
  // Some peers refuse nothing, and leave out what they have pruned.
  const hasLeftOut = block?.isFirstBlock && slot > floor + FIRST_STEP_SLOTS;
  const lowest = hasLeftOut ? Math.max(leader.lowestServed, slot) : leader.lowestServed;
  return lowest > floor
    ? { code: "RESOURCE_UNAVAILABLE", message: `the peer has no block below slot ${lowest}` }
    : { code: "UNKNOWN_PARENT_BLOCK", message: "the peer's chain does not lead to ours", slot };
}
