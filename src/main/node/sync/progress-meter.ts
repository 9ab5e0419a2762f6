import { peerOf } from "./batch.js";
import type { LocalChain } from "./local-chain.js";
import type { Pass } from "./pass.js";
import type { Phase, SyncPeers } from "./sync-peers.js";
import type { SyncTimer } from "./timer.js";
import type { SyncProgress } from "./types.js";

const REPORT_MS = 1000;
const WINDOW_MS = 10_000;

interface Sample {
  readonly phase: Phase;
  readonly atMs: number;
  readonly slot: number;
  readonly blocks: number;
}

type Position = Pick<SyncProgress, "slot" | "targetSlot">;

export interface ProgressDeps {
  readonly chain: LocalChain;
  readonly peers: SyncPeers;
  readonly timer: SyncTimer;
  /** How many blocks the sync has stored. */
  storedBlocks(): number;
  onStatus(progress: SyncProgress): void;
}

function peersInUse({ queue, importer }: Pass): number {
  const senders = [...importer.pending.values()].map(({ peer }) => peer);
  return new Set([...senders, ...queue.batches.flatMap((batch) => peerOf(batch) ?? [])]).size;
}

/** Tells `onStatus` where a sync stands. */
export class ProgressMeter {
  readonly #deps: ProgressDeps;
  /** Oldest first. */
  #samples: Sample[] = [];
  #nextReportMs = 0;
  /** A peer that fails is no longer followed, but its head has still not been reached. */
  #highestTarget = 0;

  constructor(deps: ProgressDeps) {
    this.#deps = deps;
  }

  /** Reports as a phase starts, and then once a second. */
  onStep(pass: Pass): void {
    const { timer } = this.#deps;
    const { phase } = pass.peers;
    if (phase === this.#samples.at(-1)?.phase && !timer.hasPassed(this.#nextReportMs)) return;
    this.#report(phase, peersInUse(pass));
    this.#nextReportMs = timer.now() + REPORT_MS;
    timer.wakeBy(this.#nextReportMs);
  }

  /** The last report reaches its target only if the sync has. */
  onEnd(isSynced: boolean): void {
    const forward = this.#position("forward");
    const isShort = !isSynced && forward.slot < this.#highestTarget;
    const phase = isShort ? "forward" : (this.#samples.at(-1)?.phase ?? "forward");
    const position = isShort ? { ...forward, targetSlot: this.#highestTarget } : undefined;
    this.#report(phase, 0, position, true);
  }

  #position(phase: Phase): Position {
    const { chain, peers } = this.#deps;
    const { head, servedFromSlot } = chain.status();
    if (phase === "backfill") {
      const { from = servedFromSlot, to = servedFromSlot } = chain.backfillRange() ?? {};
      // Genesis comes with the first block.
      return { slot: to, targetSlot: from === 1 && to > 1 ? 0 : from };
    }
    const heads = peers.toFollow.map((peer) => Math.min(peer.head.slot, chain.clockSlot() + 1));
    const targetSlot = Math.max(head.slot, ...heads);
    this.#highestTarget = Math.max(this.#highestTarget, targetSlot);
    return { slot: head.slot, targetSlot };
  }

  #report(
    phase: Phase,
    peersInUse: number,
    position = this.#position(phase),
    isLast = false,
  ): void {
    const { slot, targetSlot } = position;
    const now = { phase, atMs: performance.now(), slot, blocks: this.#deps.storedBlocks() };
    this.#samples = [...this.#samples, now].filter(
      (sample) => sample.phase === phase && now.atMs - sample.atMs <= WINDOW_MS,
    );
    const [then = now] = this.#samples;
    const perSecond = (count: number): number =>
      count === 0 ? 0 : (1000 * count) / (now.atMs - then.atMs);
    const slotsLeft = Math.abs(targetSlot - slot);
    const slotsPerSecond = perSecond(Math.abs(slot - then.slot));
    const secondsAtThisPace =
      slotsPerSecond > 0 && !isLast ? slotsLeft / slotsPerSecond : undefined;
    this.#deps.onStatus({
      phase,
      slot,
      targetSlot,
      blocksPerSecond: perSecond(now.blocks - then.blocks),
      secondsLeft: slotsLeft === 0 ? 0 : secondsAtThisPace,
      peersInUse,
    });
  }
}
