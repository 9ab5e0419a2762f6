import { BitArray } from "@chainsafe/ssz";
import { asBuffer, type BlockRef, type Root, toHex } from "../../../shared/bytes.js";
import { MAX_ATTESTATIONS_DATA } from "../../../shared/constants.js";
import { attestationDataRoot } from "../../../shared/merkle/roots.js";
import { countSetBits, hasBit } from "../../../shared/ssz/bitlist.js";
import {
  type AggregatedAttestation,
  AttestationData,
  type Checkpoint,
  type SignedAggregatedAttestation,
} from "../../../shared/ssz/containers.js";
import {
  finalizes,
  isJustifiable,
  isJustified,
  isOnChain,
  supermajority,
} from "../../../shared/transition/attestations.js";
import type { PostState } from "../../../shared/transition/post-state.js";

/** One attestation of a block, and the aggregates whose voters it unites. */
export interface PickedVote {
  readonly attestation: AggregatedAttestation;
  readonly aggregates: readonly SignedAggregatedAttestation[];
}

/** One `AttestationData`, with all that is known to support it. */
interface Candidate {
  readonly root: Root;
  readonly data: AttestationData;
  readonly source: BlockRef;
  readonly target: BlockRef;
  readonly head: BlockRef;
  readonly aggregates: SignedAggregatedAttestation[];
  readonly voters: Set<number>;
}

const blockOf = ({ slot, root }: Checkpoint): BlockRef => ({
  slot: Number(slot),
  root: toHex(root),
});

/** Groups the aggregates by vote, in order of root, which breaks ties. */
function candidatesOf(known: readonly SignedAggregatedAttestation[]): Candidate[] {
  const byRoot = new Map<Root, Candidate>();
  for (const aggregate of known) {
    const { data, proof } = aggregate;
    const root = attestationDataRoot(asBuffer(AttestationData.serialize(data)));
    const points = {
      source: blockOf(data.source),
      target: blockOf(data.target),
      head: blockOf(data.head),
    };
    const candidate: Candidate = byRoot.get(root) ?? {
      root,
      data,
      ...points,
      aggregates: [],
      voters: new Set(),
    };
    byRoot.set(root, candidate);
    candidate.aggregates.push(aggregate);
    for (const voter of proof.participants.getTrueBitIndexes()) candidate.voters.add(voter);
  }
  return [...byRoot.values()].sort((a, b) => (a.root < b.root ? -1 : 1));
}

/** A pooled vote's head is stored, or it would not have been pooled. */
function isEligible(state: PostState, { source, target, head }: Candidate): boolean {
  if (![source, target, head].every((block) => isOnChain(state.history, block))) return false;
  // A vote from slot 0 to slot 0 justifies nothing, but brings its weight to fork choice.
  if (source.slot === 0 && target.slot === 0) return true;
  return (
    isJustified(state, source.slot) &&
    target.slot > source.slot &&
    isJustifiable(target.slot, state.finalized.slot) &&
    !isJustified(state, target.slot)
  );
}

/** The sort key of a vote that adds voters: finalizing ranks above justifying, and that above the rest. */
function rankOf(
  state: PostState,
  { data, source, target, voters }: Candidate,
  genesisVoters: ReadonlySet<number>,
): number[] | undefined {
  const tally = state.tallies.find(({ root }) => root === target.root)?.voters;
  const isCounted = (voter: number): boolean =>
    target.slot === 0 ? genesisVoters.has(voter) : tally !== undefined && hasBit(tally, voter);
  const added = [...voters].filter((voter) => !isCounted(voter)).length;
  if (added === 0) return undefined;
  const total = added + (tally ? countSetBits(tally) : 0);
  const justifies = target.slot > 0 && total >= supermajority(state.validatorCount);
  if (!justifies) return [0, added, target.slot, Number(data.slot)];
  const tier = finalizes(source, target, state.finalized.slot) ? 2 : 1;
  return [tier, target.slot, Number(data.slot), added];
}

function outranks(rank: readonly number[], other: readonly number[]): boolean {
  const at = rank.findIndex((value, index) => value !== other[index]);
  return (rank[at] ?? 0) > (other[at] ?? 0);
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

/** Picks a block's votes greedily. `stateAfter` gives the state after the picks so far. */
export function selectVotes(
  known: readonly SignedAggregatedAttestation[],
  stateAfter: (picks: readonly PickedVote[]) => PostState,
): PickedVote[] {
  const unpicked = new Set(candidatesOf(known));
  const picks: PickedVote[] = [];
  // Votes for genesis enter no tally in the state, so without this one they would always add voters.
  const genesisVoters = new Set<number>();
  while (picks.length < MAX_ATTESTATIONS_DATA) {
    const state = stateAfter(picks);
    let best: { candidate: Candidate; rank: number[] } | undefined;
    for (const candidate of unpicked) {
      const rank = isEligible(state, candidate)
        ? rankOf(state, candidate, genesisVoters)
        : undefined;
      if (rank && (!best || outranks(rank, best.rank))) best = { candidate, rank };
    }
    if (!best) break;
    unpicked.delete(best.candidate);
    picks.push(cover(best.candidate));
    if (best.candidate.target.slot === 0)
      for (const voter of best.candidate.voters) genesisVoters.add(voter);
  }
  return picks;
}
