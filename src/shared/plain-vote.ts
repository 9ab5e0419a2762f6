/** A block as a vote names it. */
export interface VoteCheckpoint {
  /** A valid vote can name a slot that no number holds exactly. That one is given as text. */
  readonly slot: number | string;
  /** As `0x` hex. */
  readonly root: string;
}

/** An attestation in a form that JSON can hold. */
export interface PlainVote {
  /** The slot in which it was cast, or text if no number holds it exactly. */
  readonly slot: number | string;
  /** The justified checkpoint that it builds on. */
  readonly source: VoteCheckpoint;
  /** The checkpoint that it would justify. */
  readonly target: VoteCheckpoint;
  /** The block that it counts for in fork choice. */
  readonly head: VoteCheckpoint;
  /** Validator indices, ascending. */
  readonly voters: readonly number[];
}
