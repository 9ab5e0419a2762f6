import { ignore } from "../../../shared/async/promises.js";
import type { BlockRef } from "../../../shared/bytes.js";
import { isNearClock, type LocalChain, wantsHead } from "./local-chain.js";
import { PeerScore } from "./peer-score.js";
import type { PeerSet, SyncPeer } from "./peer-set.js";
import { backoffMs, MAX_ATTEMPTS, type Offence, penaltyOf } from "./penalties.js";
import type { SyncTimer } from "./timer.js";
import type { Failure, PeerFault, SyncOptions, SyncProgress } from "./types.js";

export type Phase = SyncProgress["phase"];

/** What one sync knows of a peer. Only the score outlives the sync. */
export class PeerState {
  source: SyncPeer;
  readonly score: PeerScore;
  /** How fast the peer answers. Each late answer doubles how long it is waited for. */
  readonly speed = { answerMs: 0, bytesPerMs: 0, lateCount: 0 };
  /** The peer does not serve the slots below this. */
  lowestServed = 0;
  /** Whether the peer has sent any block, valid or not. */
  hasSent = false;

  // The rest follows from its penalties, and only `SyncPeers` changes it.
  exclusion: { readonly scope: "pass" | "sync"; readonly sinceMs: number } | undefined;
  backoffUntilMs = 0;
  readonly failedAttempts: Record<Phase, number> = { forward: 0, backfill: 0 };
  /** Why its last attempt failed. */
  readonly lastFailure: Partial<Record<Phase, Failure | undefined>> = {};

  constructor(source: SyncPeer, score = new PeerScore()) {
    this.source = source;
    this.score = score;
  }

  get head(): BlockRef {
    return this.source.status.head;
  }
}

const isEligible = ({ score, exclusion }: PeerState): boolean =>
  exclusion?.scope !== "sync" && !score.isBanned;

/** A pass can last for hours, so the first commit after this long ends an exclusion from it. */
const PASS_EXCLUSION_MS = 30_000;
const MAX_FAULTS = 1024;

/** The peers of one sync, and the one place where `PENALTIES` are applied to them. */
export class SyncPeers {
  readonly faults: PeerFault[] = [];
  /** Whose attempts a penalty uses up. */
  phase: Phase = "forward";
  readonly #sources: readonly SyncPeer[] | PeerSet;
  readonly #chain: LocalChain;
  readonly #timer: SyncTimer;
  readonly #onFault: SyncOptions["onFault"];
  readonly #known = new WeakMap<object, PeerState>();
  #peers: PeerState[] = [];
  /** The peers that have been present at any time in this pass. */
  #inPass = new WeakSet<PeerState>();
  #onExcludedFromPass: (peer: PeerState) => void = ignore;

  constructor(
    sources: readonly SyncPeer[] | PeerSet,
    chain: LocalChain,
    timer: SyncTimer,
    onFault: SyncOptions["onFault"],
  ) {
    this.#sources = sources;
    this.#chain = chain;
    this.#timer = timer;
    this.#onFault = onFault;
    this.refresh();
  }

  /** The peers that are present, and neither banned nor excluded from the whole sync. */
  get usable(): PeerState[] {
    return this.#peers.filter(isEligible);
  }

  /** The peers that may be sent a request in this pass. */
  get askable(): PeerState[] {
    return this.usable.filter(({ exclusion }) => !exclusion);
  }

  /** The peers that report our head, or a stored block as high. Some report genesis whatever they hold. */
  get atOurHead(): PeerState[] {
    const lowest = Math.max(1, this.#chain.headSlot());
    return this.usable.filter(({ head }) => head.slot >= lowest && this.#chain.has(head.root));
  }

  /** The peers whose heads we want, and that have attempts left. A node that has caught up allows one each. */
  get toFollow(): PeerState[] {
    const isCaughtUp = isNearClock(this.#chain) && this.atOurHead.some(({ hasSent }) => hasSent);
    const attempts = isCaughtUp ? 1 : MAX_ATTEMPTS;
    return this.usable.filter(
      ({ failedAttempts, head }) =>
        failedAttempts.forward < attempts && wantsHead(this.#chain, head),
    );
  }

  isUsable(peer: PeerState): boolean {
    return isEligible(peer) && this.#peers.includes(peer);
  }

  /** Takes in the peers that have joined, left or sent a new Status. */
  refresh(): void {
    this.#peers = Array.from(this.#sources, (source) => this.#stateOf(source));
    // Such a peer's head is now stored, perhaps from gossip, so its next head gets new attempts.
    for (const { failedAttempts, head } of this.#peers)
      if (failedAttempts.forward > 0 && this.#chain.has(head.root)) failedAttempts.forward = 0;
    for (const peer of this.#peers) if (!this.#inPass.has(peer)) this.#joinPass(peer);
  }

  /** Every usable peer takes part in a new pass, if it has an attempt left. */
  startPass(onExcluded: (peer: PeerState) => void): void {
    this.#onExcludedFromPass = onExcluded;
    this.#inPass = new WeakSet();
    for (const peer of this.#peers) this.#joinPass(peer);
  }

  /** Blocks of these peers were committed. */
  onCommit(senders: Iterable<PeerState>): void {
    for (const { failedAttempts } of senders) failedAttempts[this.phase] = 0;
    const expiredMs = this.#timer.now() - PASS_EXCLUSION_MS;
    for (const peer of this.#peers)
      if (peer.exclusion?.scope === "pass" && peer.exclusion.sinceMs <= expiredMs)
        peer.exclusion = undefined;
  }

  /** With a `failure`, the offence becomes a fault in the sync's result, unless `isReported` is false. */
  penalize(peer: PeerState, offence: Offence, failure?: Failure, isReported = true): void {
    const { points, excludesFor, attempts } = penaltyOf(offence);
    if (points === "ban") {
      peer.score.ban(failure);
    } else if (points > 0) {
      peer.score.penalize(points, failure);
      peer.backoffUntilMs = this.#timer.now() + backoffMs(peer.score.value);
    }
    if (attempts) {
      peer.failedAttempts[this.phase] += attempts;
      peer.lastFailure[this.phase] = failure;
    }
    if (excludesFor) this.#exclude(peer, excludesFor);
    if (failure && isReported) this.#report(peer, failure, points === "ban");
  }

  #joinPass(peer: PeerState): void {
    this.#inPass.add(peer);
    if (peer.exclusion?.scope === "pass") peer.exclusion = undefined;
    if (peer.failedAttempts[this.phase] >= MAX_ATTEMPTS) this.#exclude(peer, "pass");
  }

  /** Other peers take over the batches of one that leaves a pass. One that leaves the sync keeps those that it has sent, as the import checks them. */
  #exclude(peer: PeerState, scope: "pass" | "sync"): void {
    if (peer.exclusion?.scope !== "sync") peer.exclusion = { scope, sinceMs: this.#timer.now() };
    if (scope === "pass") this.#onExcludedFromPass(peer);
  }

  /** Names each kind of fault once for a peer, and once more if it later proves invalid. */
  #report({ source: { id } }: PeerState, { code, message, slot }: Failure, invalid: boolean): void {
    const earlier = this.faults.filter((fault) => fault.peer === id && fault.code === code);
    if (earlier.some((fault) => fault.invalid || !invalid)) return;
    const fault = { peer: id, code, message, slot, invalid };
    // The list is bounded, with extra room for invalid data, which matters most to a caller.
    if (this.faults.length < (invalid ? 2 * MAX_FAULTS : MAX_FAULTS)) this.faults.push(fault);
    this.#onFault?.(fault);
  }

  /** A peer in a set is known by its score, which stays the same when its Status changes. */
  #stateOf(source: SyncPeer): PeerState {
    const score = "scoreOf" in this.#sources ? this.#sources.scoreOf(source.id) : source.score;
    const known = this.#known.get(score ?? source);
    if (known) {
      known.source = source;
      return known;
    }
    const peer = new PeerState(source, score);
    this.#known.set(score ?? source, peer);
    // Leaving and joining again with a new score ends no ban.
    if (this.faults.some((fault) => fault.invalid && fault.peer === source.id))
      this.#exclude(peer, "sync");
    return peer;
  }
}
