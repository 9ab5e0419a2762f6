import type { BlockRef, Root } from "../../shared/bytes.js";
import { refOf } from "../../shared/bytes.js";
import { present } from "../../shared/errors.js";
import type { PostState } from "../../shared/transition/post-state.js";
import type { TreeAtCommit } from "../engine/chain/history/history-runs.js";
import type { CommitSnapshot } from "../engine/chain/reads/commit-snapshot.js";
import type { PostStates, StateCache } from "../engine/chain/reads/state-cache.js";
import type { BlockNode } from "../engine/fork-choice/block-tree.js";

/** The chain as of one slot: now, or in the past as today's canonical chain has it. */
export interface ChainAtSlot {
  readonly commit: CommitSnapshot;
  readonly slot: number;
  readonly isPast: boolean;
  readonly head: BlockNode;
  /** The state after `head`. */
  readonly state: PostState;
  readonly justified: BlockRef;
  readonly finalized: BlockRef;
  /** The head's tree up to the slot, starting with its anchor. */
  readonly blocks: readonly BlockNode[];
}

/** The last canonical block up to a slot, with its tree, unless the slot's state is not held. */
export function headAt(
  commit: CommitSnapshot,
  slot: number,
): (TreeAtCommit & { readonly head: BlockNode }) | undefined {
  const place = commit.trees.findLast(({ tree }) => tree.anchor.slot <= slot);
  const head = commit.history.hasState(slot) ? place?.tip.atOrBefore(slot) : undefined;
  return place && head && { ...place, head };
}

export async function chainNow(
  commit: CommitSnapshot,
  slot: number,
  postStates: PostStates,
): Promise<ChainAtSlot> {
  const { justified, finalized } = commit.status;
  const head = present(commit.node(commit.status.head.root), "the head");
  const state = await postStates.load(head);
  return { commit, slot, isPast: false, head, state, justified, finalized, blocks: commit.nodes() };
}

export async function chainInPast(
  commit: CommitSnapshot,
  slot: number,
  states: StateCache,
): Promise<ChainAtSlot | undefined> {
  const place = headAt(commit, slot);
  if (!place) return undefined;
  const { tree, blockCount, head } = place;
  const state = await states.readPostState(commit.reader, head);
  // An early state names genesis by the zero root.
  const blockOf = (checkpoint: BlockRef): BlockRef =>
    refOf(head.atOrBefore(checkpoint.slot) ?? checkpoint);
  return {
    commit,
    slot,
    isPast: true,
    head,
    state,
    justified: blockOf(state.justified),
    finalized: blockOf(state.finalized),
    blocks: tree.nodes(blockCount).filter((block) => block.slot <= slot),
  };
}

/** Whether a block is the head or one of its ancestors, stored or not. */
export function leadsToHead({ commit, head }: ChainAtSlot, { slot, root }: BlockRef): boolean {
  return slot <= head.slot && commit.ancestry(slot, slot)[0]?.root === root;
}

export function storedBlock(
  { commit, slot, isPast }: ChainAtSlot,
  root: Root,
): BlockNode | undefined {
  const block = commit.nodeWithState(root);
  return isPast && block && block.slot > slot ? undefined : block;
}
