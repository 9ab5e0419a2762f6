import { asBuffer, type Root, readRoot, toHex, writeRoot } from "../bytes.js";
import { historyNode } from "../merkle/incremental-root.js";
import {
  bodyRoot,
  type ChainConstants,
  headerRoot,
  postStateNode,
  rootOf,
} from "../merkle/roots.js";
import { HEADER, readAttestations, readHeader, withStateRoot } from "../ssz/block-bytes.js";
import { type Block, BlockBody, BlockHeader } from "../ssz/containers.js";
import { splitDiff } from "../ssz/state-bytes.js";
import { applyBlock, type BlockContent } from "./apply-block.js";
import type { AttestationListener } from "./attestations.js";
import { encodeDiff, type PostState } from "./post-state.js";

/** A block under construction: its state root is what the transition is asked for. */
export type BlockDraft = Omit<Block, "stateRoot">;

export interface PreparedBlock extends BlockContent {
  readonly body: Buffer;
}

export interface CompletedBlock {
  /** With the computed state root. */
  readonly header: Buffer;
  readonly stateRoot: Root;
  readonly state: PostState;
  readonly diff: Buffer;
}

export function prepareBlock(draft: BlockDraft): PreparedBlock {
  const body = asBuffer(BlockBody.serialize(draft.body));
  const zero = new Uint8Array(32);
  const header = asBuffer(BlockHeader.serialize({ ...draft, stateRoot: zero, bodyRoot: zero }));
  writeRoot(header, HEADER.bodyRoot, bodyRoot(body));
  // The root is a placeholder until `completeBlock` knows the state root.
  const root = toHex(zero);
  return { ...readHeader(header), root, attestations: readAttestations(body), header, body };
}

/** The whole transition on one thread, for a block that does not name its state root yet. */
export function completeBlock(
  constants: ChainConstants,
  parent: PostState,
  block: PreparedBlock,
  listener?: AttestationListener,
): CompletedBlock {
  const state = applyBlock(parent, block, listener);
  const diff = encodeDiff(state, readRoot(block.header, HEADER.parentRoot));
  const { frontier, length } = state.history;
  const stateRoot = rootOf((batch) =>
    postStateNode(
      batch,
      constants,
      block.header,
      splitDiff(diff),
      historyNode(batch, frontier, length),
    ),
  );
  const header = withStateRoot(block.header, stateRoot);
  const completed = { ...state, block: { slot: block.slot, root: headerRoot(header) } };
  return { header, stateRoot, state: completed, diff };
}
