import { firstKeptSlot } from "../../engine/chain/history/retention.js";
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

  onEnd(): void {
    this.#report(this.#samples.at(-1)?.phase ?? "forward", 0);
  }

  #position(phase: Phase): { slot: number; targetSlot: number } {
    const { chain, peers } = this.#deps;
    const { head, servedFromSlot, keepProofs } = chain.status();
    if (phase === "backfill") {
      const targetSlot = Math.min(servedFromSlot, firstKeptSlot(head, keepProofs));
      return { slot: servedFromSlot, targetSlot };
    }
    const heads = peers.toFollow.map((peer) => Math.min(peer.head.slot, chain.clockSlot() + 1));
    return { slot: head.slot, targetSlot: Math.max(head.slot, ...heads) };
  }

  #report(phase: Phase, peersInUse: number): void {
    const { slot, targetSlot } = this.#position(phase);
    const now = { phase, atMs: performance.now(), slot, blocks: this.#deps.storedBlocks() };
    this.#samples = [...this.#samples, now].filter(
      (sample) => sample.phase === phase && now.atMs - sample.atMs <= WINDOW_MS,
    );
    const [then = now] = this.#samples;
    const perSecond = (count: number): number =>
      count === 0 ? 0 : (1000 * count) / (now.atMs - then.atMs);
    const slotsLeft = Math.abs(targetSlot - slot);
    const slotsPerSecond = perSecond(Math.abs(slot - then.slot));
    const secondsAtThisPace = slotsPerSecond > 0 ? slotsLeft / slotsPerSecond : undefined;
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
