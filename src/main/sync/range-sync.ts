import { isRejection, VerityError } from "../../shared/errors.js";
import { BackfillPass } from "./backfill-pass.js";
import { syncOutcome } from "./decide-outcome.js";
import type { Pass } from "./download-pass.js";
import { ForwardPass } from "./forward-pass.js";
import type { FailedBlock } from "./importer.js";
import { MAX_FAILED_PASSES, PENALTY } from "./peer-sync-state.js";
import { ProgressMeter } from "./progress-meter.js";
import { Requests } from "./requests.js";
import { schedule } from "./scheduler.js";
import type { SyncContext } from "./sync-context.js";
import type { SyncResult } from "./types.js";

/** How often one block is tried when it is our own verifier or worker that fails. */
const MAX_CRASHES = 3;

/** One call of `syncFrom`: pass after pass, until no peer has more to give. */
export class RangeSync {
  readonly #sync: SyncContext;
  readonly #meter: ProgressMeter;
  #crashes = 0;
  #crash: FailedBlock | undefined;

  constructor(sync: SyncContext) {
    this.#sync = sync;
    this.#meter = new ProgressMeter(sync);
  }

  async run(): Promise<SyncResult> {
    const sync = this.#sync;
    const { deps, options, stored, faults } = sync;
    try {
      if (sync.due.length > 0)
        await this.#runPass(new ForwardPass(sync, deps.forkChoice.head.slot + 1));
      while (!options.signal.aborted && (await this.#runNextPass()));
    } finally {
      deps.syncActivity.ended(sync);
    }
    this.#meter.report();
    if (!options.signal.aborted) this.#throwOwnFailure();
    const { head, servedFromSlot } = deps.committed.latest.status;
    const outcome = options.signal.aborted ? "aborted" : syncOutcome(sync);
    return { outcome, head, ...stored, servedFromSlot, faults };
  }

  /** Each peer whose head is missing leads a pass, and backfill comes last. Returns whether more may follow. */
  async #runNextPass(): Promise<boolean> {
    const sync = this.#sync;
    const { forkChoice, proofs } = sync.deps;
    await sync.wait();
    const due = sync.due.sort((a, b) => b.score.value - a.score.value);
    if (due.length === 0) {
      if (!sync.options.backfill || !proofs.canBackfill) return false;
      const range = { from: proofs.floor, to: proofs.servedFromSlot };
      return this.#runPass(new BackfillPass(sync, "backfill", range));
    }
    const leader = due.find(({ backoffUntilMs }) => backoffUntilMs <= sync.nowMs);
    const floor = forkChoice.tree.anchor.slot + 1;
    const start = leader?.search.nextStart(floor, forkChoice.head.slot + 1, sync.endOf(leader));
    if (start !== undefined) await this.#runPass(new ForwardPass(sync, start, leader));
    else if (leader) {
      leader.failure = leader.search.failure(floor);
      leader.failedPasses.forward = MAX_FAILED_PASSES;
      sync.penalize(leader, PENALTY.wrong, leader.failure);
    }
    return true;
  }

  /** Returns whether any peer could be asked. */
  async #runPass(pass: Pass): Promise<boolean> {
    const sync = this.#sync;
    const requests = new Requests(sync, pass);
    let steps = 0;
    try {
      for (; !pass.importer.isClosed && !sync.options.signal.aborted; steps++) {
        requests.check();
        if (!pass.advance() || (pass.phase === "backfill" && sync.due.length > 0)) break;
        schedule(sync, pass, requests);
        this.#meter.report(pass);
        await sync.wait();
      }
    } finally {
      const stop = await pass.end();
      if (pass.hasImported) this.#crashes = 0;
      if (stop && !sync.options.signal.aborted) this.#onImportFailure(pass, stop);
    }
    requests.check();
    return steps > 0;
  }

  /** An import has stopped at a block. */
  #onImportFailure(pass: Pass, stop: FailedBlock): void {
    const { peer, block, failure } = stop;
    // An empty proof is how a peer says that it holds none.
    const lacksProof = failure.code === "INVALID_BLOCK_PROOF" && !block.hasProof;
    if (lacksProof || failure.code === "BLOCK_TOO_FAR_IN_FUTURE") {
      this.#sync.penalize(peer, PENALTY.wrong, failure);
      pass.fail(peer, failure);
    } else if (isRejection(failure)) this.#sync.ban(peer, failure);
    else if (++this.#crashes >= MAX_CRASHES) {
      // It may be this copy of the block that the verifier cannot take, so another peer's is tried.
      this.#crash = stop;
      peer.isDropped = true;
    }
  }

  #throwOwnFailure(): void {
    if (!this.#crash) return;
    const sync = this.#sync;
    const { failure, peer, block } = this.#crash;
    const isHeadBacked =
      sync.peersAtOurHead.length > 0 && (sync.stored.imported > 0 || sync.isNearClock);
    const isWanted =
      block.slot <= sync.deps.forkChoice.tree.anchor.slot
        ? sync.deps.proofs.wantedRootAt(block.slot) !== undefined
        : sync.wantsHeadOf(peer) && !isHeadBacked;
    if (isWanted) throw new VerityError(failure.code, failure.message, { slot: block.slot });
  }
}
