import type { Root } from "../../../shared/bytes.js";
import { fromHex, toHex } from "../../../shared/bytes.js";
import type { Bitlist } from "../../../shared/ssz/bitlist.js";
import { countSetBits, emptyBitlist, mergeBits } from "../../../shared/ssz/bitlist.js";
import type { CommitEvents } from "../../engine/events.js";
import { votersOfAny } from "../votes/seen-votes.js";

type Reorg = CommitEvents["reorg"];

/** Two votes for one slot, as the hex of their `AttestationData`, and the hex of the bitlist of who signed both. */
export interface DoubleVote {
  readonly slot: number;
  readonly votes: readonly [Root, Root];
  readonly voters: Root;
  readonly verified: boolean;
}

export interface SavedIncidents {
  readonly reorgs: readonly Reorg[];
  readonly doubleVotes: readonly DoubleVote[];
  /** Blocks that share their slot with another, and whose proofs a verifier has checked. */
  readonly verifiedBlocks: readonly Root[];
}

// With a full registry, all these take under 3.5 MB.
const MAX_REORGS = 4096;
const MAX_DOUBLE_VOTES = 1024;
const MAX_VERIFIED_BLOCKS = 2048;

const keyOf = ({ votes }: Pick<DoubleVote, "votes">): string => votes.toSorted().join();

/** The incidents that the chain does not show afterwards. The lists are cut to size when they have doubled, and for a save. */
export class IncidentLog {
  isChanged = false;
  readonly #validatorCount: number;
  #reorgs: Reorg[] = [];
  readonly #doubleVotes = new Map<string, DoubleVote>();
  #verifiedBlocks = new Set<Root>();

  constructor(validatorCount: number) {
    this.#validatorCount = validatorCount;
  }

  addReorg(reorg: Reorg): void {
    this.#reorgs.push(reorg);
    this.#noteChange();
  }

  addDoubleVote(added: DoubleVote): void {
    const key = keyOf(added);
    const known = this.#doubleVotes.get(key);
    const voters = toHex(this.#votersOf(known ? [known, added] : [added]));
    if (voters === known?.voters) return;
    const verified = added.verified && (known?.verified ?? true);
    this.#doubleVotes.set(key, { ...(known ?? added), voters, verified });
    this.#noteChange();
  }

  addVerifiedBlocks(roots: readonly Root[]): void {
    for (const root of roots) this.#verifiedBlocks.add(root);
    this.#noteChange();
  }

  restore({ reorgs, doubleVotes, verifiedBlocks }: SavedIncidents): void {
    const { isChanged } = this;
    const own = [...this.#doubleVotes.values()];
    this.#reorgs = [...reorgs, ...this.#reorgs];
    this.#verifiedBlocks = new Set([...verifiedBlocks, ...this.#verifiedBlocks]);
    for (const saved of doubleVotes) this.#doubleVotes.set(keyOf(saved), saved);
    for (const added of own) this.addDoubleVote(added);
    this.isChanged = isChanged;
  }

  toJSON(): SavedIncidents {
    this.#cutToSize();
    return {
      reorgs: this.#reorgs,
      doubleVotes: [...this.#doubleVotes.values()],
      verifiedBlocks: [...this.#verifiedBlocks],
    };
  }

  #votersOf(doubleVotes: readonly DoubleVote[]): Bitlist {
    const votes = doubleVotes.map(({ voters }) => ({ voters: fromHex(voters) }));
    return votersOfAny(votes, this.#validatorCount);
  }

  #noteChange(): void {
    this.isChanged = true;
    const hasDoubled =
      this.#reorgs.length > 2 * MAX_REORGS ||
      this.#doubleVotes.size > 2 * MAX_DOUBLE_VOTES ||
      this.#verifiedBlocks.size > 2 * MAX_VERIFIED_BLOCKS;
    if (hasDoubled) this.#cutToSize();
  }

  #cutToSize(): void {
    if (this.#reorgs.length > MAX_REORGS) this.#reorgs = this.#reorgs.slice(-MAX_REORGS);
    if (this.#verifiedBlocks.size > MAX_VERIFIED_BLOCKS)
      this.#verifiedBlocks = new Set([...this.#verifiedBlocks].slice(-MAX_VERIFIED_BLOCKS));
    const excess = this.#doubleVotes.size - MAX_DOUBLE_VOTES;
    if (excess > 0)
      for (const dropped of this.#leastNeededFirst().slice(0, excess))
        this.#doubleVotes.delete(keyOf(dropped));
  }

  /** The first evidence against a validator goes last, so that one leaked key cannot hide another. */
  #leastNeededFirst(): DoubleVote[] {
    const named = emptyBitlist(this.#validatorCount);
    const firsts: DoubleVote[] = [];
    const repeats: DoubleVote[] = [];
    for (const doubleVote of [...this.#doubleVotes.values()].sort((a, b) => a.slot - b.slot)) {
      const countBefore = countSetBits(named);
      mergeBits(named, 0, fromHex(doubleVote.voters), 0, this.#validatorCount);
      (countSetBits(named) > countBefore ? firsts : repeats).push(doubleVote);
    }
    return [...repeats, ...firsts];
  }
}
