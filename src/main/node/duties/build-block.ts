import { fromHex, type Root } from "../../../shared/bytes.js";
import type { ChainConstants } from "../../../shared/merkle/roots.js";
import type { Block, SignedAggregatedAttestation } from "../../../shared/ssz/containers.js";
import { blockClaims, type SignedClaim } from "../../../shared/tasks/verify.js";
import { applyBlock, proposerOf } from "../../../shared/transition/apply-block.js";
import {
  type BlockDraft,
  completeBlock,
  prepareBlock,
} from "../../../shared/transition/draft-block.js";
import type { PostState } from "../../../shared/transition/post-state.js";
import { type PickedVote, selectVotes } from "./select-votes.js";

/** A block that lacks only its proof. Do not change its parts, which the pools share. */
export interface BlockProposal {
  /** With its state root: the block to sign. */
  readonly block: Block;
  /** The block's root, which is the message that the proposer signs. */
  readonly root: Root;
  /** For each of the block's attestations, the aggregates whose proofs merge into its own. */
  readonly aggregates: readonly (readonly SignedAggregatedAttestation[])[];
  /** What the block's proof must prove, as a verifier is asked it: each attestation, then the proposer. */
  readonly claims: readonly SignedClaim[];
}

/** Builds a block on `parent`, in time that does not grow with the chain. */
export function propose(
  constants: ChainConstants,
  parent: PostState,
  slot: number,
  known: readonly SignedAggregatedAttestation[],
): BlockProposal {
  const draftOf = (picks: readonly PickedVote[]): BlockDraft => ({
    slot: BigInt(slot),
    proposerIndex: BigInt(proposerOf(slot, parent.validatorCount)),
    parentRoot: fromHex(parent.block.root),
    body: { attestations: picks.map(({ attestation }) => attestation) },
  });
  const picks = selectVotes(known, (trial) => applyBlock(parent, prepareBlock(draftOf(trial))));
  const draft = draftOf(picks);
  const prepared = prepareBlock(draft);
  const { header, stateRoot, state } = completeBlock(constants, parent, prepared);
  const { root } = state.block;
  return {
    block: { ...draft, stateRoot: fromHex(stateRoot) },
    root,
    aggregates: picks.map(({ aggregates }) => aggregates),
    // The keys are copied, because a prover may transfer their memory to another thread.
    claims: blockClaims(new Uint8Array(constants.validators), { ...prepared, header, root }),
  };
}
