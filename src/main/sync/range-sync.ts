import { isRejection, VerityError } from "../../shared/errors.js";
import { BackfillPass } from "./backfill-pass.js";
import { ForwardPass } from "./forward-pass.js";
import type { FailedBlock } from "./importer.js";
import { outcomeOf } from "./outcome.js";
import type { Pass } from "./pass.js";
import { MAX_FAILED_PASSES, PENALTY } from "./peer.js";
import { ProgressMeter } from "./progress-meter.js";
import { Requests } from "./requests.js";
import { schedule } from "./scheduler.js";
import type { Session } from "./session.js";
import type { SyncResult } from "./sync-result.js";

/** How often one block is tried when it is our own verifier or worker that fails. */
const MAX_CRASHES = 3;

/** One call of `syncFrom`: pass after pass, until no peer has more to give. */
export class RangeSync {
  readonly #session: Session;
  readonly #meter: ProgressMeter;
  #crashes = 0;
  #crash: FailedBlock | undefined;

  constructor(session: Session) {
    this.#session = session;
    this.#meter = new ProgressMeter(session);
  }

  async run(): Promise<SyncResult> {
    const session = this.#session;
    const { parts, options, stored, faults } = session;
    try {
      if (session.due.length > 0)
        await this.#runPass(new ForwardPass(session, parts.forkChoice.head.slot + 1));
      while (!options.signal.aborted && (await this.#runNextPass()));
    } finally {
      parts.syncActivity.ended(session);
    }
    this.#meter.report();
    if (!options.signal.aborted) this.#throwOwnFailure();
    const { head, servedFromSlot } = parts.committed.latest.status;
    const outcome = options.signal.aborted ? "aborted" : outcomeOf(session);
    return { outcome, head, ...stored, servedFromSlot, faults };
  }

  /** Each peer whose head is missing leads a pass, and backfill comes last. Returns whether more may follow. */
  async #runNextPass(): Promise<boolean> {
    const session = this.#session;
    const { forkChoice, proofs } = session.parts;
    await session.wait();
    const due = session.due.sort((a, b) => b.score.value - a.score.value);
    if (due.length === 0) {
      if (!session.options.backfill || !proofs.canBackfill) return false;
      const range = { from: proofs.floor, to: proofs.servedFromSlot };
      return this.#runPass(new BackfillPass(session, "backfill", range));
    }
    const leader = due.find(({ restsUntilMs }) => restsUntilMs <= session.nowMs);
    const floor = forkChoice.tree.anchor.slot + 1;
    const start = leader?.search.nextStart(floor, forkChoice.head.slot + 1, session.endOf(leader));
    if (start !== undefined) await this.#runPass(new ForwardPass(session, start, leader));
    else if (leader) {
      leader.failure = leader.search.failure(floor);
      leader.failedPasses.forward = MAX_FAILED_PASSES;
      session.penalize(leader, PENALTY.wrong, leader.failure);
    }
    return true;
  }

  /** Returns whether any peer could be asked. */
  async #runPass(pass: Pass): Promise<boolean> {
    const session = this.#session;
    const requests = new Requests(session, pass);
    let steps = 0;
    try {
      for (; !pass.importer.isClosed && !session.options.signal.aborted; steps++) {
        requests.check();
        if (!pass.advance() || (pass.phase === "backfill" && session.due.length > 0)) break;
        schedule(session, pass, requests);
        this.#meter.report(pass);
        await session.wait();
      }
    } finally {
      const stop = await pass.end();
      if (pass.hasImported) this.#crashes = 0;
      if (stop && !session.options.signal.aborted) this.#judge(pass, stop);
    }
    requests.check();
    return steps > 0;
  }

  /** An import has stopped at a block. */
  #judge(pass: Pass, stop: FailedBlock): void {
    const { peer, block, failure } = stop;
    // An empty proof is how a peer says that it holds none.
    const lacksProof = failure.code === "INVALID_BLOCK_PROOF" && !block.hasProof;
    if (lacksProof || failure.code === "BLOCK_TOO_FAR_IN_FUTURE") {
      this.#session.penalize(peer, PENALTY.wrong, failure);
      pass.fail(peer, failure);
    } else if (isRejection(failure)) this.#session.ban(peer, failure);
    else if (++this.#crashes >= MAX_CRASHES) {
      // It may be this copy of the block that the verifier cannot take, so another peer's is tried.
      this.#crash = stop;
      peer.isOut = true;
    }
  }

  #throwOwnFailure(): void {
    if (!this.#crash) return;
    const session = this.#session;
    const { failure, peer, block } = this.#crash;
    const isHeadBacked =
      session.supporters.length > 0 && (session.stored.imported > 0 || session.isNearClock);
    const isWanted =
      block.slot <= session.parts.forkChoice.tree.anchor.slot
        ? session.parts.proofs.wantedRootAt(block.slot) !== undefined
        : session.wantsHeadOf(peer) && !isHeadBacked;
    if (isWanted) throw new VerityError(failure.code, failure.message, { slot: block.slot });
  }
}
