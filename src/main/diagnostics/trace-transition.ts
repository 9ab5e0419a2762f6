import { type BlockRef, type Root, refOf } from "../../shared/bytes.js";
import type { RejectionReason } from "../../shared/errors.js";
import { identifySsz } from "../../shared/files/identify-ssz.js";
import { constantsOf } from "../../shared/merkle/roots.js";
import { type PlainVote, plainVoteOf, readExactSlot } from "../../shared/ssz/attestation-data.js";
import { Block } from "../../shared/ssz/containers.js";
import { type Checkpoints, splitState } from "../../shared/ssz/state-bytes.js";
import { signedBlockOf } from "../../shared/ssz/values.js";
import { type DecodedBlock, decodeBlock } from "../../shared/tasks/slab-block-layout.js";
import {
  type AttestationListener,
  type SkipRule,
  supermajority,
} from "../../shared/transition/attestations.js";
import { runBlockChecks } from "../../shared/transition/block-checks.js";
import { encodeState, readPreState } from "../../shared/transition/post-state.js";

/** What the transition did with one attestation. */
export interface TracedVote extends PlainVote {
  /**
   * `justified`: it justified its target. `finalized`: it also finalized its source. `unprocessed`:
   * the transition failed at this attestation, or before it.
   */
  readonly outcome: "skipped" | "counted" | "justified" | "finalized" | "unprocessed";
  /** Why it was skipped. */
  readonly rule?: SkipRule;
  /** The votes for its target, its own included, if it was not skipped. */
  readonly targetVotes?: number;
}

/** The slot and the checkpoints of a state. */
export interface TracedState {
  /** The state's slot. */
  readonly slot: number;
  /** Its `latest_justified`. */
  readonly justified: BlockRef;
  /** Its `latest_finalized`. */
  readonly finalized: BlockRef;
}

/** One block's state transition, step by step. */
export interface TransitionTrace {
  /** The block, with the state root that it claims. */
  readonly block: BlockRef & { readonly proposerIndex: number; readonly stateRoot: Root };
  /** The state that it was run on. */
  readonly pre: TracedState;
  /** The votes that justify a target. */
  readonly votesNeeded: number;
  /** In the block's order. */
  readonly attestations: readonly TracedVote[];
  /** The state that results, whatever root the block claims. Absent if the transition failed. */
  readonly post?: TracedState & { readonly root: Root; readonly ssz: Uint8Array };
  /** Why a node rejects the block. Its proof and its time are not checked. */
  readonly error?: { readonly code: RejectionReason; readonly message: string };
}

function decodeAnyBlock(ssz: Uint8Array): DecodedBlock {
  const isSigned = identifySsz(ssz, ["SignedBlock", "Block"]).type === "SignedBlock";
  return decodeBlock(isSigned ? ssz : signedBlockOf(Block.deserialize(ssz)));
}

function describeVote(
  vote: PlainVote,
  result: Parameters<AttestationListener>[0] | undefined,
  votesNeeded: number,
): TracedVote {
  if (result === undefined) return { ...vote, outcome: "unprocessed" };
  if (typeof result === "string") return { ...vote, outcome: "skipped", rule: result };
  const justifying = result.finalizesSource ? "finalized" : "justified";
  const outcome = result.votes >= votesNeeded ? justifying : "counted";
  return { ...vote, outcome, targetVotes: result.votes };
}

const describeState = ({
  slot,
  justified,
  finalized,
}: Checkpoints & { slot: number }): TracedState => ({
  slot,
  justified: refOf(justified),
  finalized: refOf(finalized),
});

/**
 * Runs the SSZ of a `SignedBlock` or `Block` on that of a `State`, with no database. A block that
 * breaks a rule is reported in `error`. Only bytes that do not decode throw.
 */
export function traceTransition(preState: Uint8Array, blockSsz: Uint8Array): TransitionTrace {
  const fields = splitState(preState);
  const constants = constantsOf(fields);
  const parent = readPreState(fields, constants);
  const block = decodeAnyBlock(blockSsz);
  const results: Parameters<AttestationListener>[0][] = [];
  // There is no clock here, so no block is too far in the future.
  const on = { constants, parent, clockSlot: Number.POSITIVE_INFINITY };
  const { post, fault } = runBlockChecks(block, on, (result) => results.push(result));
  const votesNeeded = supermajority(parent.validatorCount);
  return {
    block: { ...refOf(block), proposerIndex: block.proposerIndex, stateRoot: block.stateRoot },
    pre: describeState(parent),
    votesNeeded,
    attestations: block.attestations.map((vote, at) =>
      describeVote(plainVoteOf(vote, readExactSlot), results[at], votesNeeded),
    ),
    post: post && {
      ...describeState(post.state),
      root: post.stateRoot,
      ssz: encodeState(constants, post.header, post.diff, post.state.history.toBytes()),
    },
    error: fault && { code: fault.code as RejectionReason, message: fault.message },
  };
}
