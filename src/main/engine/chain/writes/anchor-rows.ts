import { type Root, readRoot } from "../../../../shared/bytes.js";
import type { ChainParameters } from "../../../../shared/chain-parameters.js";
import { firstIntervalOf } from "../../../../shared/clock.js";
import { HEADER } from "../../../../shared/ssz/block-bytes.js";
import { splitState } from "../../../../shared/ssz/state-bytes.js";
import { History } from "../../../../shared/transition/history.js";
import { BlockTree } from "../../fork-choice/block-tree.js";
import type { Anchor } from "../../genesis/anchor.js";
import { putIdentity, putParameters } from "../../store/format-and-chain-identity.js";
import { PROOF_RETENTION_SLOTS, tables } from "../../store/schema.js";
import { WriteBatch } from "../../store/tables.js";
import { chainInfoOf } from "../chain-info.js";
import { putStatus } from "../chain-status.js";
import { StoredHistory } from "../history/stored-history.js";

/** The rows of a block that starts a tree. Only the first of all trees may name its parent. */
export function putAnchor(batch: WriteBatch, anchor: Anchor, parentRoot: Root): void {
  const { root, slot, header, body, signed } = anchor;
  batch.put(tables.headers, root, header);
  if (body) batch.put(tables.bodies, root, body);
  if (signed) batch.put(tables.proofs, anchor, signed.aggregate);
  batch.put(tables.snapshots, root, anchor.state);
  batch.put(tables.stateRoots, anchor.stateRoot, root);
  batch.put(tables.canonical, slot, root);
  batch.put(tables.parents, anchor, parentRoot);
}

/** Peers never send the genesis block, so it is written from the genesis state when backfill reaches it. */
export function putGenesisIfReached(
  batch: WriteBatch,
  genesis: Anchor,
  history: StoredHistory,
): void {
  if (history.servedFromSlot > 0 || !genesis.body || !history.leadsToCheckpoint(genesis)) return;
  history.addBlock(0);
  batch.put(tables.headers, genesis.root, genesis.header);
  batch.put(tables.bodies, genesis.root, genesis.body);
  batch.put(tables.canonical, 0, genesis.root);
}

/** The rows of a new database, with the anchor as head, justified, finalized and safe target. */
export function anchorBatch(anchor: Anchor, parameters: ChainParameters): WriteBatch {
  const { slot, header, signed } = anchor;
  const { identity, genesis } = chainInfoOf(anchor.constants, parameters);
  const batch = new WriteBatch();
  putIdentity(batch, identity);
  putParameters(batch, parameters);
  putAnchor(batch, anchor, readRoot(header, HEADER.parentRoot));

  const pointers = { head: anchor, justified: anchor, finalized: anchor, safeTarget: anchor };
  const history = new StoredHistory({
    tree: new BlockTree(anchor),
    anchorHistory: History.of(splitState(anchor.state).historicalBlockHashes),
    tips: pointers,
    keepProofs: PROOF_RETENTION_SLOTS,
    servedFromSlot: slot + 1,
  });
  if (signed || slot === 0) history.addProof(slot);
  putGenesisIfReached(batch, genesis, history);
  const { servedFromSlot } = history;
  putStatus(batch, { ...pointers, servedFromSlot, interval: firstIntervalOf(slot) });
  return batch;
}
