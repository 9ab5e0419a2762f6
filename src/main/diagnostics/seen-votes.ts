import { copyOf, readUint64 } from "../../shared/bytes.js";
import {
  type Bitlist,
  bitCount,
  emptyBitlist,
  forEachSetBit,
  mergeBits,
  setBit,
} from "../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, type AttestationBytes } from "../../shared/ssz/block-bytes.js";
import { VoteData } from "../engine/fork-choice/latest-votes.js";

/** For so many slots every vote is kept, and not only each validator's latest. */
export const RECENT_SLOTS = 32;
/** Honest nodes differ in a few ways at most. A further vote still counts as its voters' latest. */
const MAX_DISTINCT_VOTES_PER_SLOT = 256;

interface RecentVote extends AttestationBytes {
  readonly vote: VoteData;
}

/**
 * Each validator's latest vote, and the votes of the last slots. Unlike fork choice it takes single
 * attestations and votes for any branch, and keeps a vote after finality has passed it.
 */
export class SeenVotes {
  readonly latest: (VoteData | undefined)[];
  /** The highest slot of any vote, or -1. */
  newestSlot = -1;
  readonly #recent = new Map<number, Map<string, RecentVote>>();

  constructor(validatorCount: number) {
    this.latest = Array.from({ length: validatorCount }, () => undefined);
  }

  /** The order of the calls makes no difference, and nor does a repeated one. `data` is copied. */
  add({ data, voters }: AttestationBytes): void {
    const { latest } = this;
    const slot = readUint64(data, ATTESTATION_DATA.slot);
    const recent = this.#recentVote(slot, data);
    if (recent) mergeBits(recent.voters, 0, voters, 0, Math.min(bitCount(voters), latest.length));
    const vote = recent?.vote ?? new VoteData(copyOf(data));
    // Consecutive validators mostly hold the same vote, so the last comparison can usually be reused.
    let compared: VoteData | undefined;
    let replaces = true;
    forEachSetBit(voters, (validator) => {
      const held = latest[validator];
      if (held !== compared) replaces = !held || vote.replaces(held);
      compared = held;
      if (replaces) latest[validator] = vote;
    });
  }

  votesAt(slot: number): Iterable<RecentVote> {
    return this.#recent.get(slot)?.values() ?? [];
  }

  /** Votes from which `add` makes the same contents again. */
  *all(): Generator<AttestationBytes> {
    for (const votes of this.#recent.values()) yield* votes.values();
    yield* attestationsOf(this.latest.entries(), this.latest.length);
  }

  #recentVote(slot: number, data: Buffer): RecentVote | undefined {
    if (slot > this.newestSlot) {
      this.newestSlot = slot;
      for (const old of this.#recent.keys())
        if (old <= slot - RECENT_SLOTS) this.#recent.delete(old);
    }
    if (slot <= this.newestSlot - RECENT_SLOTS) return undefined;
    const votes = this.#recent.get(slot) ?? new Map<string, RecentVote>();
    this.#recent.set(slot, votes);
    const key = data.toString("latin1");
    if (!votes.has(key) && votes.size < MAX_DISTINCT_VOTES_PER_SLOT) {
      const vote = new VoteData(copyOf(data));
      votes.set(key, { vote, data: vote.data, voters: emptyBitlist(this.latest.length) });
    }
    return votes.get(key);
  }
}

/** Joins the validators that hold the same vote. */
export function attestationsOf(
  votes: Iterable<readonly [validator: number, vote: VoteData | undefined]>,
  validatorCount: number,
): AttestationBytes[] {
  const voters = new Map<VoteData, Bitlist>();
  for (const [validator, vote] of votes) {
    if (!vote) continue;
    const bits = voters.get(vote) ?? emptyBitlist(validatorCount);
    voters.set(vote, bits);
    setBit(bits, validator);
  }
  return [...voters].map(([{ data }, bits]) => ({ data, voters: bits }));
}
