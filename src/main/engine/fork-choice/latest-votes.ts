import { type Root, readUint64, sameBytes } from "../../../shared/bytes.js";
import { attestationDataRoot } from "../../../shared/merkle/roots.js";
import { type Bitlist, bitCount, hasBit } from "../../../shared/ssz/bitlist.js";
import { ATTESTATION_DATA } from "../../../shared/ssz/block-bytes.js";
import type { BlockNode } from "./block-tree.js";
import type { HeadVotes } from "./lmd-ghost.js";

/** One `AttestationData`, shared by all the validators who voted for it. */
export class VoteData {
  readonly data: Buffer;
  readonly slot: number;
  #root: Root | undefined;

  /** `data` is kept, so it must not be a view of a slab. */
  constructor(data: Buffer) {
    this.data = data;
    this.slot = readUint64(data, ATTESTATION_DATA.slot);
  }

  get root(): Root {
    this.#root ??= attestationDataRoot(this.data);
    return this.#root;
  }

  /** A vote replaces another if its slot is higher or, at the same slot, its root is larger. */
  replaces(other: VoteData): boolean {
    if (this.slot !== other.slot) return this.slot > other.slot;
    return !sameBytes(this.data, other.data) && this.root > other.root;
  }
}

/** A vote whose head is stored. */
export class Vote extends VoteData {
  readonly head: BlockNode;

  constructor(data: Buffer, head: BlockNode) {
    super(data);
    this.head = head;
  }
}

/** A vote, and how many validators of one map hold it. */
interface CountedVote extends HeadVotes {
  readonly vote: Vote;
  weight: number;
}

/** The latest vote of each validator. */
export class LatestVotes {
  readonly #current: (CountedVote | undefined)[];
  /** What the table held at the last `takeChanges`. */
  readonly #stored: (CountedVote | undefined)[];
  readonly #counted = new Set<CountedVote>();
  #changed = false;

  constructor(validatorCount: number) {
    this.#current = Array.from({ length: validatorCount }, () => undefined);
    this.#stored = [...this.#current];
  }

  get support(): readonly HeadVotes[] {
    return [...this.#counted];
  }

  /** Returns the depth of the deepest head that lost a vote to this one, or -1. */
  cast(vote: Vote, voters: Bitlist): number {
    const current = this.#current;
    const counted: CountedVote = { vote, head: vote.head, weight: 0 };
    let replacedDepth = -1;
    // Consecutive validators mostly hold the same vote, so the last comparison can usually be reused.
    let compared: CountedVote | undefined;
    let replaces = true;
    const count = Math.min(bitCount(voters), current.length);
    for (let validator = 0; validator < count; validator++) {
      if (!hasBit(voters, validator)) continue;
      const held = current[validator];
      if (held) {
        if (held !== compared) {
          replaces = vote.replaces(held.vote);
          compared = held;
          if (replaces) replacedDepth = Math.max(replacedDepth, held.head.depth);
        }
        if (!replaces) continue;
        if (--held.weight === 0) this.#counted.delete(held);
      }
      current[validator] = counted;
      counted.weight++;
    }
    if (counted.weight > 0) this.#keep(counted);
    return replacedDepth;
  }

  /** Casts each validator's vote. */
  castEach(votes: readonly (Vote | undefined)[]): void {
    const added = new Map<Vote, CountedVote>();
    votes.forEach((vote, validator) => {
      const held = this.#current[validator];
      if (!vote || (held && !vote.replaces(held.vote))) return;
      if (held && --held.weight === 0) this.#counted.delete(held);
      const counted = added.get(vote) ?? { vote, head: vote.head, weight: 0 };
      added.set(vote, counted);
      counted.weight++;
      this.#current[validator] = counted;
      this.#keep(counted);
    });
  }

  /** Empty if nobody has a vote. */
  byValidator(): (Vote | undefined)[] {
    return this.#counted.size === 0 ? [] : this.#current.map((counted) => counted?.vote);
  }

  dropWhere(isDropped: (head: BlockNode) => boolean): void {
    const countBefore = this.#counted.size;
    for (const counted of this.#counted) {
      if (!isDropped(counted.head)) continue;
      counted.weight = 0;
      this.#counted.delete(counted);
    }
    if (this.#counted.size === countBefore) return;
    const current = this.#current;
    for (let validator = 0; validator < current.length; validator++) {
      if (current[validator]?.weight === 0) current[validator] = undefined;
    }
    this.#changed = true;
  }

  /** Reports the rows that differ since the last call: only the last of many changes is written. */
  takeChanges(onChange: (validator: number, data: Buffer | undefined) => void): void {
    if (!this.#changed) return;
    this.#changed = false;
    this.#current.forEach((counted, validator) => {
      if (counted !== this.#stored[validator]) onChange(validator, counted?.vote.data);
      this.#stored[validator] = counted;
    });
  }

  #keep(counted: CountedVote): void {
    this.#counted.add(counted);
    this.#changed = true;
  }
}
