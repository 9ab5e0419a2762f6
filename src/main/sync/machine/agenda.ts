import { AncestorSearch, HEAD_NOT_SENT } from "./ancestor-search.js";
import { BackfillPass } from "./backfill-pass.js";
import { ForwardPass } from "./forward-pass.js";
import { HeadProbe } from "./head-probe.js";
import type { Activity, Session } from "./session.js";
import type { Standing } from "./standing.js";
import type { Failure } from "./terms.js";
import { provenFailure } from "./verdict.js";

/** Passes in a row that may bring nothing, with a rest between them that doubles. */
const MAX_TRIALS = 4;
const FIRST_REST_MS = 250;
/** Once caught up: one pass with help and one without, and no rest. */
const MAX_TRIALS_IF_CAUGHT_UP = 2;
/** So that a peer cannot keep a sync going by announcing ever new heads. */
const MAX_EXTRA_TRIALS = 3;
/** How long a probe may keep other peers from their turn. */
const LATE_PROBE_MS = 1000;
/** A search starts afresh with each turn, so a slow peer must in the end be let finish one. */
const MAX_LOST_TURNS = 3;

/**
 * What to do next. First all peers ahead of us share one pass from our head. Then each peer whose
 * head is still missing has its turn: a search for the common ancestor, and a pass from there. That
 * is why one honest peer is enough. Backfill comes last.
 */
export class Agenda {
  isBackfilling = false;
  readonly #session: Session;
  #turn = 0;
  #backfillTrials = 0;
  #backfillAtMs = 0;

  constructor(session: Session) {
    this.#session = session;
  }

  next(): Activity | "wait" | "done" {
    const session = this.#session;
    const due = this.due();
    if (due.length > 0) return this.#forward(due) ?? "wait";
    for (const peer of session.peers) {
      const failure = peer.isOut ? undefined : provenFailure(session, peer);
      if (failure) session.report(peer, failure);
    }
    const range = session.settings.backfill ? session.chain.backfillRange() : undefined;
    const hasPeers = [...session.peers].some((peer) => session.waitsFor(peer));
    if (!range || !hasPeers || this.#backfillTrials >= MAX_TRIALS) return "done";
    this.isBackfilling = true;
    return session.nowMs < this.#backfillAtMs ? "wait" : new BackfillPass(session, range);
  }

  /** Whether a peer that keeps its probes waiting goes to the back of the line, with nothing held against it. */
  passesOver(activity: Activity): boolean {
    if (!(activity instanceof HeadProbe || activity instanceof AncestorSearch)) return false;
    const { peer } = activity;
    const { nowMs } = this.#session;
    const isLate = [...peer.requests].some(({ startedMs }) => nowMs - startedMs > LATE_PROBE_MS);
    if (peer.lostTurns >= MAX_LOST_TURNS || !(isLate || peer.strikes > 1)) return false;
    if (this.due().every((other) => other === peer)) return false;
    peer.lostTurns++;
    return true;
  }

  /** Takes stock of an activity that has ended, and returns its sequel if it has one. */
  after(activity: Activity): Activity | undefined {
    if (activity instanceof HeadProbe) {
      const { isBacked, refusal, peer } = activity;
      if (isBacked) return new AncestorSearch(this.#session, peer);
      this.#failTrial(peer, refusal ?? peer.failure ?? HEAD_NOT_SENT);
    } else if (activity instanceof AncestorSearch) {
      const { foundSlot, peer } = activity;
      if (foundSlot !== undefined) return new ForwardPass(this.#session, foundSlot, peer);
      this.#failTrial(peer, activity.failure);
    } else if (activity instanceof ForwardPass && activity.leader) {
      if (activity.hasImported) activity.leader.trials = activity.leader.extraTrials = 0;
      else this.#failTrial(activity.leader, HEAD_NOT_SENT);
    } else if (activity instanceof BackfillPass && this.due().length === 0) {
      if (activity.hasLowered) this.#backfillTrials = 0;
      this.#backfillAtMs = this.#session.nowMs + FIRST_REST_MS * 2 ** this.#backfillTrials++;
    }
    return undefined;
  }

  statusChanged(peer: Standing): void {
    if (peer.trials > 0) peer.extraTrials = Math.min(peer.extraTrials + 1, MAX_EXTRA_TRIALS);
  }

  peerJoined(peer: Standing): void {
    peer.turn = this.#turn;
    this.#backfillTrials = Math.min(this.#backfillTrials, MAX_TRIALS - 1);
  }

  /** The peers whose heads are still to be tried for. */
  due(): Standing[] {
    const session = this.#session;
    const trials = session.isCaughtUp ? MAX_TRIALS_IF_CAUGHT_UP : MAX_TRIALS;
    return [...session.peers].filter(
      (peer) => session.pursues(peer) && peer.trials < trials + peer.extraTrials,
    );
  }

  #forward(due: Standing[]): Activity | undefined {
    const session = this.#session;
    this.isBackfilling = false;
    if (this.#turn++ === 0) return new ForwardPass(session, session.chain.headSlot() + 1);
    const [leader] = due
      .filter(({ restsUntilMs }) => restsUntilMs <= session.nowMs)
      .sort(
        (a, b) =>
          a.turn - b.turn || a.slowUntilMs - b.slowUntilMs || Number(b.hasSent) - Number(a.hasSent),
      );
    if (!leader) return undefined;
    leader.turn = this.#turn;
    const isDoubted = leader.trials > 0 || session.isCaughtUp;
    return isDoubted ? new HeadProbe(session, leader) : new AncestorSearch(session, leader);
  }

  #failTrial(peer: Standing, failure: Failure): void {
    const session = this.#session;
    if (!session.wantsHeadOf(peer)) peer.trials = peer.extraTrials = 0;
    // One that is failing keeps that as its reason.
    else if (session.waitsFor(peer)) {
      peer.failure = failure;
      if (!session.isCaughtUp) peer.restsUntilMs = session.nowMs + FIRST_REST_MS * 2 ** peer.trials;
      peer.trials++;
    }
  }
}
