import { ZERO_ROOT } from "../../../../shared/bytes.js";
import type { History } from "../../../../shared/transition/history.js";
import type { BlockNode, BlockTree } from "../../fork-choice/block-tree.js";
import type { ForkChoice } from "../../fork-choice/fork-choice.js";
import { slotBound } from "../../store/key-codecs.js";
import { type Metadata, PROOF_RETENTION_SLOTS, tables } from "../../store/schema.js";
import { corruption, missingRow, type TableReader } from "../../store/tables.js";
import type { ChainInfo } from "../chain-info.js";
import { StoredHistory } from "./stored-history.js";

interface Loading {
  readonly reader: TableReader;
  readonly forkChoice: ForkChoice;
  readonly chainInfo: ChainInfo;
  readonly history: StoredHistory;
}

/** `canonical_blocks` must be the head's ancestry. Below the checkpoint, its rows are the stored blocks. */
async function loadBlocks(
  { reader, forkChoice, history }: Loading,
  anchors: readonly BlockNode[],
): Promise<void> {
  const { checkpoint } = history;
  const expected = forkChoice.head.ancestorsAbove(-1);
  const unseenAnchors = new Map(anchors.map((anchor) => [anchor.slot, anchor]));
  for await (const page of reader.scan(tables.canonical)) {
    for (const [slot, root] of page) {
      const isEarlier = slot < checkpoint.slot;
      const ancestor = isEarlier ? { slot, root: history.rootAt(slot) } : expected.pop();
      if (ancestor && ancestor.slot < slot) throw missingRow(tables.canonical, ancestor.slot);
      if (ancestor?.slot !== slot || ancestor.root !== root || root === ZERO_ROOT)
        throw corruption(tables.canonical, slot, `${root} is not the head's ancestor there`);
      if (!unseenAnchors.delete(slot) && isEarlier) history.addBlock(slot);
    }
  }
  const [lost = expected.pop()] = unseenAnchors.values();
  if (lost) throw missingRow(tables.canonical, lost.slot);
  for (const { slot, root } of anchors) {
    if (await reader.get(tables.bodies, root)) history.addBlock(slot);
    else if (slot === 0) throw missingRow(tables.bodies, root);
  }
}

/** The anchor of an older tree is canonical, and so are the stored blocks from there to its tip. */
function addOlderTree({ history }: Loading, tree: BlockTree): void {
  const { anchor } = tree;
  const tip = history.leadsToCheckpoint(anchor) && tree.highestOn((slot) => history.rootAt(slot));
  if (!tip) throw corruption(tables.parents, anchor, "it is not an ancestor of the checkpoint");
  const first = history.blockSlotFrom(anchor.slot + 1);
  const end = history.blockRunAt(first)?.to ?? first;
  if (end <= tip.slot) throw missingRow(tables.canonical, end);
  history.setOlderTree(tree, tip);
}

function requireBlock({ history }: Loading, slot: number): void {
  if (history.hasBody(slot)) return;
  if (history.isAnchorAt(slot)) throw missingRow(tables.bodies, history.rootAt(slot));
  throw corruption(tables.canonical, slot, "the row is missing, though its block has a proof");
}

/** The newest run is taken from `served_from_slot`, so that a proof lost from it is noticed. */
function checkNewestRun(loading: Loading): void {
  const { chainInfo, history } = loading;
  const { checkpoint, highestSlot, servedFromSlot, storedFromSlot } = history;
  if (Math.max(1, servedFromSlot) < storedFromSlot) requireBlock(loading, storedFromSlot - 1);
  // Genesis has no proof to serve, but comes with the history that reaches it.
  const hasGenesis = history.rootAt(0) === chainInfo.genesis.root;
  if (servedFromSlot === 0 && hasGenesis && !history.hasBody(0))
    throw missingRow(tables.canonical, 0);
  const highest = Math.max(checkpoint.slot + 1, highestSlot - PROOF_RETENTION_SLOTS);
  if (servedFromSlot <= highest) return;
  throw corruption(
    tables.metadata,
    "served_from_slot",
    `nothing can have raised it above ${highest}`,
  );
}

/** The older runs are the rows below the newest. Returns the lowest slot among them. */
async function loadOlderProofs(loading: Loading): Promise<number | undefined> {
  const { reader, history } = loading;
  const { checkpoint } = history;
  if (checkpoint.slot === 0) return undefined;
  const to = slotBound(Math.min(history.servedFromSlot, checkpoint.slot + 1));
  let lowest: number | undefined;
  for await (const page of reader.scanKeys(tables.proofs, { to })) {
    for (const block of page) {
      if (!history.leadsToCheckpoint(block)) {
        if (history.olderTrees.some(({ tree }) => tree.has(block.root))) continue;
        throw corruption(tables.proofs, block, "no such block is stored");
      }
      requireBlock(loading, block.slot);
      history.addProof(block.slot);
      lowest ??= block.slot;
    }
  }
  return lowest;
}

/** Backfill stores a block with its proof, and no pruning has reached the last day. */
function checkRecentProofs({ history }: Loading): void {
  const { checkpoint, highestSlot } = history;
  const end = Math.min(checkpoint.slot, history.servedFromSlot);
  for (let slot = Math.max(1, highestSlot - PROOF_RETENTION_SLOTS); slot < end; slot++) {
    if (!history.hasBody(slot) || history.hasProof(slot) || history.isAnchorAt(slot)) continue;
    const root = history.rootAt(slot);
    if (root !== ZERO_ROOT) throw missingRow(tables.proofs, { slot, root });
  }
}

/** Refuses a database whose `keep_proofs` row was lost, since pruning would delete an archive. */
function checkRetention(
  { forkChoice, history }: Loading,
  lowestOlderProof: number | undefined,
): void {
  const { cutoff, keepProofs, servedFromSlot } = history;
  const refuse = (slot: number): never => {
    const problem = `it keeps ${keepProofs} slots, but the proof of slot ${slot} is held`;
    throw corruption(tables.metadata, "keep_proofs", problem);
  };
  let slot = forkChoice.head.atOrBefore(cutoff - 1)?.slot ?? cutoff - 1;
  const lowest = Math.max(1, servedFromSlot);
  while (slot >= lowest && history.isEmptyAt(slot)) slot--;
  if (slot >= lowest) refuse(slot);
  // After a longer retention was chosen, earlier releases could leave older runs unpruned.
  if (keepProofs !== PROOF_RETENTION_SLOTS || lowestOlderProof === undefined) return;
  if (lowestOlderProof < cutoff) refuse(lowestOlderProof);
}

/** What the open has read before it comes to the runs. */
export interface LoadedTables extends Omit<Loading, "history"> {
  readonly metadata: Metadata;
  readonly anchorHistory: History;
  readonly olderTrees: readonly BlockTree[];
}

/** Finds the runs from the tables, and checks them against the metadata. */
export async function loadHistory(loaded: LoadedTables): Promise<StoredHistory> {
  const { reader, forkChoice, chainInfo, metadata, anchorHistory, olderTrees } = loaded;
  const history = new StoredHistory({
    tree: forkChoice.tree,
    anchorHistory,
    tips: forkChoice,
    keepProofs: metadata.keep_proofs,
    servedFromSlot: metadata.served_from_slot,
  });
  const loading = { reader, forkChoice, chainInfo, history };
  const anchors = [...olderTrees, forkChoice.tree].map(({ anchor }) => anchor);
  await loadBlocks(loading, anchors);
  for (const tree of olderTrees) addOlderTree(loading, tree);
  checkNewestRun(loading);
  const lowestOlderProof = await loadOlderProofs(loading);
  checkRecentProofs(loading);
  checkRetention(loading, lowestOlderProof);
  return history;
}
