import type { Root } from "../../shared/bytes.js";
import { isRejection } from "../../shared/errors.js";
import { BackfillPass } from "./backfill-pass.js";
import { syncOutcome, throwIfNeeded } from "./decide-outcome.js";
import { ForwardPass } from "./forward-pass.js";
import type { FailedBlock } from "./importer.js";
import { logRejectedChunk } from "./log-rejected-chunk.js";
import { LookupPass } from "./lookup-pass.js";
import type { Pass } from "./pass.js";
import { MAX_FAILED_PASSES, type PeerState } from "./peer-state.js";
import { progressMeter } from "./progress-meter.js";
import { checkRequest } from "./requests.js";
import { schedule } from "./scheduler.js";
import { PENALTY, type SyncContext } from "./sync-context.js";
import type { FetchResult, SyncResult } from "./types.js";

/** How often one block is tried when it is our own verifier or worker that fails. */
const MAX_CRASHES = 3;
const FIRST_STEP_SLOTS = 8;

/** One call of `syncFrom`, which runs passes until no peer has more to give, or of `fetchBlock`. */
export class RangeSync {
  readonly #sync: SyncContext;
  readonly #report: (pass?: Pass) => void;
  #crashes = 0;
  #crash: FailedBlock | undefined;

  constructor(sync: SyncContext) {
    this.#sync = sync;
    this.#report = progressMeter(sync);
  }

  async run(): Promise<SyncResult> {
    const sync = this.#sync;
    const { deps, options, stored, faults } = sync;
    try {
      if (sync.due.length > 0)
        await this.#runPass(new ForwardPass(sync, deps.forkChoice.head.slot + 1));
      while (!options.signal.aborted && (await this.#runNext()));
    } finally {
      deps.syncActivity.ended(sync);
    }
    this.#report();
    if (this.#crash && !options.signal.aborted) throwIfNeeded(sync, this.#crash);
    const outcome = options.signal.aborted ? "aborted" : syncOutcome(sync);
    const { head, servedFromSlot } = deps.committed.latest.status;
    return { outcome, head, ...stored, servedFromSlot, faults };
  }

  /** One pass, which fetches a block and its missing ancestors from the only peer. */
  async lookUp(root: Root): Promise<FetchResult> {
    const sync = this.#sync;
    const [peer] = sync.peers;
    try {
      if (peer && !sync.holds(root)) await this.#runPass(new LookupPass(sync, peer, root));
    } finally {
      sync.deps.syncActivity.ended(sync);
    }
    return { imported: sync.stored.imported, faults: sync.faults };
  }

  /** Each peer whose head is missing takes a turn, and backfill comes last. Returns whether more may follow. */
  async #runNext(): Promise<boolean> {
    const sync = this.#sync;
    await sync.wait();
    const { backfillRange } = sync.deps.history;
    const due = sync.due.sort((a, b) => b.score.value - a.score.value);
    const leader = due.find(({ backoffUntilMs }) => backoffUntilMs <= sync.nowMs);
    if (leader) await this.#syncToHeadOf(leader);
    if (due.length > 0) return true;
    if (!sync.options.backfill || !backfillRange) return false;
    return this.#runPass(new BackfillPass(sync, "backfill", backfillRange));
  }

  /** Finds where a peer's chain joins ours by doubling steps back, and by halving after a refusal. */
  async #syncToHeadOf(peer: PeerState): Promise<void> {
    const sync = this.#sync;
    const { tree, head } = sync.deps.forkChoice;
    const floor = tree.anchor.slot + 1;
    let end = sync.endOf(peer);
    let start = Math.min(head.slot + 1, end - 1);
    let miss: ForwardPass["miss"];
    for (let stepSlots = FIRST_STEP_SLOTS; Math.max(floor, peer.lowestServed) < end; ) {
      if (peer.lowestServed <= floor) start = Math.max(start, floor);
      else if (start < peer.lowestServed) start = Math.floor((peer.lowestServed + end - 1) / 2);
      const pass = new ForwardPass(sync, start, peer);
      await this.#runPass(pass);
      const isRefused = start < peer.lowestServed && !pass.importer.progress.last;
      if (!pass.miss && !isRefused) return;
      if (!pass.miss) continue;
      miss = pass.miss;
      end = start;
      start -= stepSlots;
      stepSlots *= 2;
    }
    // Some peers refuse nothing, and leave out what they have pruned.
    const { slot, isFirstBlock } = miss ?? { slot: floor };
    const isLeftOut = isFirstBlock && slot > floor + FIRST_STEP_SLOTS;
    const lowest = Math.max(peer.lowestServed, isLeftOut ? slot : 0);
    peer.failedPasses.forward = MAX_FAILED_PASSES;
    peer.failure =
      lowest > floor
        ? { code: "RESOURCE_UNAVAILABLE", message: `the peer has no block below slot ${lowest}` }
        : { code: "UNKNOWN_PARENT_BLOCK", message: "the peer's chain does not lead to ours", slot };
    sync.penalize(peer, PENALTY.wrong, peer.failure);
  }

  /** Returns whether any peer could be asked. */
  async #runPass(pass: Pass): Promise<boolean> {
    const sync = this.#sync;
    let steps = 0;
    try {
      for (; !pass.importer.isClosed && !sync.options.signal.aborted; steps++) {
        for (const batch of pass.requests)
          if (batch.peer && batch.state === "downloading") checkRequest(pass, batch.peer, batch);
        if (!pass.advance() || (pass.phase === "backfill" && sync.due.length > 0)) break;
        schedule(pass);
        this.#report(pass);
        await sync.wait();
      }
    } finally {
      await pass.end((failed) => this.#onImportEnd(pass, failed));
    }
    return steps > 0;
  }

  #onImportEnd(pass: Pass, block: FailedBlock | undefined): void {
    if (pass.importer.progress.last) this.#crashes = 0;
    if (!block) return;
    const [sync, { peer, failure }] = [this.#sync, block];
    // An empty proof is how a peer says that it holds none.
    const lacksProof = failure.code === "INVALID_BLOCK_PROOF" && !block.hasProof;
    if (!lacksProof) logRejectedChunk(sync.deps.rejections, block.chunk, failure, peer.source);
    if (lacksProof || failure.code === "BLOCK_TOO_FAR_IN_FUTURE") pass.fail(peer, failure);
    else if (isRejection(failure)) sync.ban(peer, failure);
    else if (++this.#crashes >= MAX_CRASHES) {
      // It may be this copy of the block that the verifier cannot take, so another peer's is tried.
      this.#crash = block;
      peer.isDropped = true;
    }
  }
}
