import { ZERO_ROOT } from "../../../../shared/bytes.js";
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

/** `canonical_blocks` must be the head's ancestry. Below the anchor, its rows are the stored blocks. */
async function loadBlocks({ reader, forkChoice, chainInfo, history }: Loading): Promise<void> {
  const { anchor } = forkChoice.tree;
  const expected = forkChoice.head.ancestorsAbove(-1);
  for await (const page of reader.scan(tables.canonical)) {
    for (const [slot, root] of page) {
      const isBackfilled = slot < anchor.slot;
      const ancestor = isBackfilled
        ? { slot, root: chainInfo.anchorHistory.rootAt(slot) }
        : expected.pop();
      if (ancestor && ancestor.slot < slot) throw missingRow(tables.canonical, ancestor.slot);
      if (ancestor?.slot !== slot || ancestor.root !== root || root === ZERO_ROOT)
        throw corruption(tables.canonical, slot, `${root} is not the head's ancestor there`);
      if (isBackfilled) history.addBlock(slot);
    }
  }
  const lost = expected.pop();
  if (lost) throw missingRow(tables.canonical, lost.slot);
  if (await reader.get(tables.bodies, anchor.root)) history.addBlock(anchor.slot);
  else if (anchor.slot === 0) throw missingRow(tables.bodies, anchor.root);
}

function requireBlock({ forkChoice, history }: Loading, slot: number): void {
  const { anchor } = forkChoice.tree;
  if (history.hasBody(slot)) return;
  if (slot === anchor.slot) throw missingRow(tables.bodies, anchor.root);
  throw corruption(tables.canonical, slot, "the row is missing, though its block has a proof");
}

/** The newest run is taken from `served_from_slot`, so that a proof lost from it is noticed. */
function checkNewestRun(loading: Loading): void {
  const { forkChoice, chainInfo, history } = loading;
  const { anchor, highestSlot } = forkChoice.tree;
  const { servedFromSlot, storedFromSlot } = history;
  if (Math.max(1, servedFromSlot) < storedFromSlot) requireBlock(loading, storedFromSlot - 1);
  // Genesis has no proof to serve, but comes with the history that reaches it.
  const hasGenesis = chainInfo.anchorHistory.rootAt(0) === chainInfo.genesis.root;
  if (servedFromSlot === 0 && hasGenesis && !history.hasBody(0))
    throw missingRow(tables.canonical, 0);
  const highest = Math.max(anchor.slot + 1, highestSlot - PROOF_RETENTION_SLOTS);
  if (servedFromSlot <= highest) return;
  throw corruption(
    tables.metadata,
    "served_from_slot",
    `nothing can have raised it above ${highest}`,
  );
}

/** The older runs are the rows below the newest. Returns the lowest slot among them. */
async function loadOlderProofs(loading: Loading): Promise<number | undefined> {
  const { reader, forkChoice, history } = loading;
  const { anchor } = forkChoice.tree;
  if (anchor.slot === 0) return undefined;
  const to = slotBound(Math.min(history.servedFromSlot, anchor.slot + 1));
  let lowest: number | undefined;
  for await (const page of reader.scanKeys(tables.proofs, { to })) {
    for (const block of page) {
      if (history.needOf(block) === "foreign")
        throw corruption(tables.proofs, block, "no such block is stored");
      requireBlock(loading, block.slot);
      history.addProof(block.slot);
      lowest ??= block.slot;
    }
  }
  return lowest;
}

/** Backfill stores a block with its proof, and no pruning has reached the last day. */
function checkRecentProofs({ forkChoice, chainInfo, history }: Loading): void {
  const { anchor, highestSlot } = forkChoice.tree;
  const end = Math.min(anchor.slot, history.servedFromSlot);
  for (let slot = Math.max(1, highestSlot - PROOF_RETENTION_SLOTS); slot < end; slot++) {
    if (!history.hasBody(slot) || history.hasProof(slot)) continue;
    const root = chainInfo.anchorHistory.rootAt(slot);
    if (root !== ZERO_ROOT) throw missingRow(tables.proofs, { slot, root });
  }
}

/** Refuses a database whose `keep_proofs` row was lost, since pruning would delete an archive. */
function checkRetention(
  { forkChoice, chainInfo, history }: Loading,
  lowestOlderProof: number | undefined,
): void {
  const { cutoff, keepProofs, servedFromSlot } = history;
  const refuse = (slot: number): never => {
    const problem = `it keeps ${keepProofs} slots, but the proof of slot ${slot} is held`;
    throw corruption(tables.metadata, "keep_proofs", problem);
  };
  let slot = forkChoice.head.atOrBefore(cutoff - 1)?.slot ?? cutoff - 1;
  const lowest = Math.max(1, servedFromSlot);
  while (slot >= lowest && chainInfo.anchorHistory.isEmptyAt(slot)) slot--;
  if (slot >= lowest) refuse(slot);
  // After a longer retention was chosen, earlier releases could leave older runs unpruned.
  if (keepProofs !== PROOF_RETENTION_SLOTS || lowestOlderProof === undefined) return;
  if (lowestOlderProof < cutoff) refuse(lowestOlderProof);
}

/** Finds the runs from the tables, and checks them against the metadata. */
export async function loadHistory(
  reader: TableReader,
  forkChoice: ForkChoice,
  chainInfo: ChainInfo,
  metadata: Metadata,
): Promise<StoredHistory> {
  const history = new StoredHistory({
    anchor: forkChoice.tree.anchor,
    anchorHistory: chainInfo.anchorHistory,
    tips: forkChoice,
    keepProofs: metadata.keep_proofs,
    servedFromSlot: metadata.served_from_slot,
  });
  const loading = { reader, forkChoice, chainInfo, history };
  await loadBlocks(loading);
  checkNewestRun(loading);
  const lowestOlderProof = await loadOlderProofs(loading);
  checkRecentProofs(loading);
  checkRetention(loading, lowestOlderProof);
  return history;
}
