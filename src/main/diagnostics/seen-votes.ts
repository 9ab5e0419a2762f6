import { copyOf, readUint64 } from "../../shared/bytes.js";
import { type Bitlist, bitlistOf, emptyBitlist, setBit } from "../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA, type AttestationBytes } from "../../shared/ssz/block-bytes.js";

/** For so many slots every vote is kept, and not only each validator's latest. */
export const RECENT_SLOTS = 32;
/** Honest nodes differ in a few ways at most. A further vote still counts as its voters' latest. */
const MAX_DISTINCT_VOTES_PER_SLOT = 256;

/** An `AttestationData`, shared by the validators who voted for it. */
export interface SeenVote {
  readonly slot: number;
  readonly data: Buffer;
}

type RecentVote = SeenVote & { readonly voters: Bitlist };

/**
 * Each validator's latest vote, and the votes of the last slots. Unlike fork choice it takes single
 * attestations and votes for any branch, and keeps a vote after finality has passed it.
 */
export class SeenVotes {
  readonly latest: (SeenVote | undefined)[];
  /** The highest slot of any vote, or -1. */
  newestSlot = -1;
  readonly #recent = new Map<number, Map<string, RecentVote>>();

  constructor(validatorCount: number) {
    this.latest = Array.from({ length: validatorCount }, () => undefined);
  }

  /** The order of the calls makes no difference, and nor does a repeated one. `data` is copied. */
  add(data: Buffer, validators: readonly number[]): void {
    const slot = readUint64(data, ATTESTATION_DATA.slot);
    const recent = this.#recentVote(slot, data);
    let vote: SeenVote | undefined = recent;
    for (const validator of validators) {
      if (recent) setBit(recent.voters, validator);
      const held = this.latest[validator];
      if (held && (held === vote || (held.slot - slot || held.data.compare(data)) >= 0)) continue;
      vote ??= { slot, data: copyOf(data) };
      this.latest[validator] = vote;
    }
  }

  votesAt(slot: number): Iterable<RecentVote> {
    return this.#recent.get(slot)?.values() ?? [];
  }

  /** Votes from which `add` makes the same contents again. */
  *all(): Generator<AttestationBytes> {
    for (const votes of this.#recent.values()) yield* votes.values();
    for (const [{ data }, validators] of votersByVote(this.latest.entries()))
      yield { data, voters: bitlistOf(validators, this.latest.length) };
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
    if (!votes.has(key) && votes.size < MAX_DISTINCT_VOTES_PER_SLOT)
      votes.set(key, { slot, data: copyOf(data), voters: emptyBitlist(this.latest.length) });
    return votes.get(key);
  }
}

export function votersByVote<Vote>(
  votes: Iterable<readonly [validator: number, vote: Vote | undefined]>,
): Map<Vote, number[]> {
  const voters = new Map<Vote, number[]>();
  for (const [validator, vote] of votes) {
    if (vote === undefined) continue;
    if (!voters.has(vote)) voters.set(vote, []);
    voters.get(vote)?.push(validator);
  }
  return voters;
}
