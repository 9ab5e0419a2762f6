import { copyOf, readUint64 } from "../../../shared/bytes.js";
import type { Bitlist } from "../../../shared/ssz/bitlist.js";
import {
  bitCount,
  bitlistOf,
  emptyBitlist,
  forEachSetBit,
  hasBit,
  mergeBits,
  setBit,
  setBitIndexes,
} from "../../../shared/ssz/bitlist.js";
import type { AttestationBytes } from "../../../shared/ssz/block-bytes.js";
import { ATTESTATION_DATA } from "../../../shared/ssz/block-bytes.js";
import { VoteData } from "../../engine/fork-choice/latest-votes.js";

/** For so many slots every vote is kept, and not only each validator's latest. */
export const RECENT_SLOTS = 32;
/** Honest nodes differ in a few ways at most. A further vote still counts as its voters' latest. */
const MAX_DISTINCT_VOTES_PER_SLOT = 256;

/** One `AttestationData`, and all who are known to have signed it. Its voters grow in place. */
export interface RecentVote extends AttestationBytes {
  readonly vote: VoteData;
}

interface SlotVotes {
  readonly byData: Map<string, RecentVote>;
  /** Who has signed any of them. */
  readonly voters: Bitlist;
}

/** Is told of validators that have signed two different votes for one slot. */
export type DoubleVoteListener = (first: Buffer, second: Buffer, voters: Bitlist) => void;

export const slotOfVote = ({ data }: { readonly data: Buffer }): number =>
  readUint64(data, ATTESTATION_DATA.slot);

/**
 * Each validator's latest vote, and the votes of the last slots. Unlike fork choice it takes single
 * attestations and votes for any branch, and keeps a vote after finality has passed it.
 */
export class SeenVotes {
  readonly latest: (VoteData | undefined)[];
  /** The highest slot of any vote, or -1. */
  newestSlot = -1;
  readonly #recent = new Map<number, SlotVotes>();
  readonly #onDoubleVote: DoubleVoteListener | undefined;

  constructor(validatorCount: number, onDoubleVote?: DoubleVoteListener) {
    this.latest = new Array(validatorCount).fill(undefined);
    this.#onDoubleVote = onDoubleVote;
  }

  /**
   * The order of the calls makes no difference, and nor does a repeated one. `data` is copied.
   * Returns nothing for a vote that is kept only as its voters' latest.
   */
  add({ data, voters }: AttestationBytes): RecentVote | undefined {
    const { latest } = this;
    const ofSlot = this.#slotVotes(slotOfVote({ data }));
    const recent = ofSlot && this.#entryOf(ofSlot, data);
    const vote = recent?.vote ?? new VoteData(copyOf(data));
    // Consecutive validators mostly hold the same vote, so the last comparison can usually be reused.
    let compared: VoteData | undefined;
    let replaces = true;
    let isDouble = false;
    forEachSetBit(voters, (validator) => {
      if (ofSlot && recent) {
        if (hasBit(recent.voters, validator)) return;
        isDouble ||= hasBit(ofSlot.voters, validator);
        setBit(recent.voters, validator);
        setBit(ofSlot.voters, validator);
      }
      const held = latest[validator];
      if (held !== compared) replaces = !held || vote.replaces(held);
      compared = held;
      if (replaces) latest[validator] = vote;
    });
    if (isDouble && ofSlot && recent) this.#reportDoubleVotes(ofSlot, recent);
    return recent;
  }

  votesAt(slot: number): Iterable<RecentVote> {
    return this.#recent.get(slot)?.byData.values() ?? [];
  }

  /** Of the slots after `afterSlot` and up to `toSlot`, oldest first. */
  *votesBetween(afterSlot: number, toSlot: number): Generator<RecentVote> {
    for (let slot = afterSlot + 1; slot <= toSlot; slot++) yield* this.votesAt(slot);
  }

  latestVotes(): AttestationBytes[] {
    return attestationsOf(this.latest);
  }

  #slotVotes(slot: number): SlotVotes | undefined {
    if (slot > this.newestSlot) {
      this.newestSlot = slot;
      for (const old of this.#recent.keys())
        if (old <= slot - RECENT_SLOTS) this.#recent.delete(old);
    }
    if (slot <= this.newestSlot - RECENT_SLOTS) return undefined;
    if (!this.#recent.has(slot))
      this.#recent.set(slot, { byData: new Map(), voters: emptyBitlist(this.latest.length) });
    return this.#recent.get(slot);
  }

  #entryOf({ byData }: SlotVotes, data: Buffer): RecentVote | undefined {
    const key = data.toString("latin1");
    if (!byData.has(key) && byData.size < MAX_DISTINCT_VOTES_PER_SLOT) {
      const vote = new VoteData(copyOf(data));
      byData.set(key, { vote, data: vote.data, voters: emptyBitlist(this.latest.length) });
    }
    return byData.get(key);
  }

  /** Two votes prove it, so each validator is named with the first other vote that it signed. */
  #reportDoubleVotes({ byData }: SlotVotes, second: RecentVote): void {
    const unnamed = new Set(setBitIndexes(second.voters));
    for (const first of byData.values()) {
      if (first === second) continue;
      const both = [...unnamed].filter((validator) => hasBit(first.voters, validator));
      if (both.length === 0) continue;
      this.#onDoubleVote?.(first.data, second.data, bitlistOf(both, this.latest.length));
      for (const validator of both) unnamed.delete(validator);
    }
  }
}

/** Given each validator's vote, joins the validators that hold the same one. */
export function attestationsOf(votes: readonly (VoteData | undefined)[]): AttestationBytes[] {
  const voters = new Map<VoteData, Bitlist>();
  votes.forEach((vote, validator) => {
    if (!vote) return;
    const bits = voters.get(vote) ?? emptyBitlist(votes.length);
    voters.set(vote, bits);
    setBit(bits, validator);
  });
  return [...voters].map(([{ data }, bits]) => ({ data, voters: bits }));
}

/** All who have signed one of these votes. */
export function votersOfAny(
  votes: Iterable<Pick<AttestationBytes, "voters">>,
  validatorCount: number,
): Bitlist {
  const all = emptyBitlist(validatorCount);
  for (const { voters } of votes)
    mergeBits(all, 0, voters, 0, Math.min(bitCount(voters), validatorCount));
  return all;
}
