import { BitArray } from "@chainsafe/ssz";
import { asBuffer, type BlockRef, toHex } from "../../shared/bytes.js";
import { MAX_ATTESTATIONS_DATA } from "../../shared/constants.js";
import {
  type AggregatedAttestation,
  AttestationData,
  type Checkpoint,
  type SignedAggregatedAttestation,
} from "../../shared/ssz/types.js";
import { isJustified, isOnChain } from "../../shared/transition/attestations.js";
import type { PostState } from "../../shared/transition/post-state.js";

/** One attestation of a block, and the aggregates whose voters it unites. */
export interface PickedVote {
  readonly attestation: AggregatedAttestation;
  readonly aggregates: readonly SignedAggregatedAttestation[];
}

interface Candidate {
  readonly data: AttestationData;
  readonly aggregates: SignedAggregatedAttestation[];
}

const blockOf = ({ slot, root }: Checkpoint): BlockRef => ({
  slot: Number(slot),
  root: toHex(root),
});

/** By ascending target slot, and on a tie in the order in which they came. */
function candidatesOf(known: readonly SignedAggregatedAttestation[]): Candidate[] {
  const byData = new Map<string, Candidate>();
  for (const aggregate of known) {
    const key = asBuffer(AttestationData.serialize(aggregate.data)).toString("latin1");
    const candidate: Candidate = byData.get(key) ?? { data: aggregate.data, aggregates: [] };
    byData.set(key, candidate);
    candidate.aggregates.push(aggregate);
  }
  return [...byData.values()].sort((a, b) => Number(a.data.target.slot - b.data.target.slot));
}

/** A pooled vote's head is stored, or it would not have been pooled. */
function isEligible(state: PostState, data: AttestationData): boolean {
  const [source, target] = [blockOf(data.source), blockOf(data.target)];
  return (
    source.slot === state.justified.slot &&
    [source, target, blockOf(data.head)].every((block) => isOnChain(state.history, block)) &&
    isJustified(state, source.slot) &&
    // A vote from slot 0 to slot 0 justifies nothing, but brings its weight to fork choice.
    (target.slot === 0 || !isJustified(state, target.slot))
  );
}

/** Keeps taking the aggregate that adds most voters, until none adds any. */
function cover({ data, aggregates }: Candidate): PickedVote {
  const voters = new Set<number>();
  const taken: SignedAggregatedAttestation[] = [];
  let offers = aggregates.map((aggregate) => ({
    aggregate,
    adds: aggregate.proof.participants.getTrueBitIndexes(),
  }));
  while (offers.length > 0) {
    const best = offers.reduce((most, offer) =>
      offer.adds.length > most.adds.length ? offer : most,
    );
    taken.push(best.aggregate);
    for (const voter of best.adds) voters.add(voter);
    offers = offers
      .map(({ aggregate, adds }) => ({ aggregate, adds: adds.filter((at) => !voters.has(at)) }))
      .filter(({ adds }) => adds.length > 0);
  }
  const aggregationBits = BitArray.fromBitLen(Math.max(...voters) + 1);
  for (const voter of voters) aggregationBits.set(voter, true);
  return { attestation: { aggregationBits, data }, aggregates: taken };
}

/**
 * The votes that a proposer puts in its block. `stateAfter` applies a block with the given votes on
 * trial: one that justifies a source makes the votes from that source eligible in turn.
 */
export function selectVotes(
  known: readonly SignedAggregatedAttestation[],
  stateAfter: (picks: readonly PickedVote[]) => PostState,
): PickedVote[] {
  const unpicked = new Set(candidatesOf(known));
  const picks: PickedVote[] = [];
  for (let state = stateAfter(picks); ; ) {
    for (const candidate of unpicked) {
      if (picks.length === MAX_ATTESTATIONS_DATA) return picks;
      if (!isEligible(state, candidate.data)) continue;
      unpicked.delete(candidate);
      picks.push(cover(candidate));
    }
    const { justified, finalized } = state;
    state = stateAfter(picks);
    if (state.justified.slot === justified.slot && state.finalized.slot === finalized.slot)
      return picks;
  }
}
