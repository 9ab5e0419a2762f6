import type { PostState } from "../../shared/transition/post-state.js";
import type { Backend } from "../backend/backend.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import { TableReader } from "../store/table-reader.js";
import type { StateCache } from "./reads/state-cache.js";
import type { ChainWriter } from "./writes/chain-writer.js";

/** The state after any block of the tree, committed or not. */
export type PostStateOf = (node: BlockNode) => Promise<PostState>;

export function postStates(backend: Backend, states: StateCache, writer: ChainWriter): PostStateOf {
  const reader = new TableReader(backend);
  return async (node) => {
    const cached = states.cachedPostState(node.root);
    if (cached) return cached;
    await writer.last.written;
    return states.loadPostState(reader, node);
  };
}
