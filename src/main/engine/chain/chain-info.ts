import { readRoot, readUint64 } from "../../../shared/bytes.js";
import type { ChainParameters } from "../../../shared/chain-parameters.js";
import { firstIntervalOf } from "../../../shared/clock.js";
import type { ChainConstants } from "../../../shared/merkle/roots.js";
import { HEADER } from "../../../shared/ssz/block-bytes.js";
import { countValidators } from "../../../shared/ssz/registry.js";
import { splitState } from "../../../shared/ssz/state-bytes.js";
import { History } from "../../../shared/transition/history.js";
import { type Anchor, genesisAnchorOf } from "../genesis/anchor.js";
import {
  type Identity,
  identityOf,
  putIdentity,
  putParameters,
} from "../store/format-and-chain-identity.js";
import { PROOF_RETENTION_SLOTS, tables } from "../store/schema.js";
import { WriteBatch } from "../store/tables.js";
import { putStatus } from "./chain-status.js";
import { StoredHistory } from "./history/stored-history.js";

/** The facts about a chain that never change while its database exists. */
export interface ChainInfo {
  readonly identity: Identity;
  readonly constants: ChainConstants;
  readonly parameters: ChainParameters;
  readonly genesis: Anchor;
  readonly genesisTime: number;
  readonly validatorCount: number;
  /** The blocks before the anchor. */
  readonly anchorHistory: History;
}

export function chainInfoOf(
  constants: ChainConstants,
  anchorState: Uint8Array,
  parameters: ChainParameters,
): ChainInfo {
  const genesis = genesisAnchorOf(constants);
  return {
    identity: identityOf(genesis.stateRoot, parameters.scheme),
    constants,
    parameters,
    genesis,
    genesisTime: readUint64(Buffer.from(constants.config), 0),
    validatorCount: countValidators(constants),
    anchorHistory: History.of(splitState(anchorState).historicalBlockHashes),
  };
}

/** Peers never send the genesis block, so it is written from the genesis state when backfill reaches it. */
export function putGenesisIfReached(
  batch: WriteBatch,
  { genesis, anchorHistory }: ChainInfo,
  history: StoredHistory,
): void {
  if (history.servedFromSlot > 0) return;
  if (!genesis.body || anchorHistory.rootAt(0) !== genesis.root) return;
  history.addBlock(0);
  batch.put(tables.headers, genesis.root, genesis.header);
  batch.put(tables.bodies, genesis.root, genesis.body);
  batch.put(tables.canonical, 0, genesis.root);
}

/** The rows of a new database, with the anchor as head, justified, finalized and safe target. */
export function anchorBatch(anchor: Anchor, parameters: ChainParameters): WriteBatch {
  const { root, slot, header, body, signed } = anchor;
  const chainInfo = chainInfoOf(anchor.constants, anchor.state, parameters);
  const batch = new WriteBatch();
  putIdentity(batch, chainInfo.identity);
  putParameters(batch, parameters);
  batch.put(tables.headers, root, header);
  if (body) batch.put(tables.bodies, root, body);
  if (signed) batch.put(tables.proofs, anchor, signed.aggregate);
  batch.put(tables.snapshots, root, anchor.state);
  batch.put(tables.stateRoots, anchor.stateRoot, root);
  batch.put(tables.canonical, slot, root);
  batch.put(tables.parents, anchor, readRoot(header, HEADER.parentRoot));

  const pointers = { head: anchor, justified: anchor, finalized: anchor, safeTarget: anchor };
  const history = new StoredHistory({
    anchor,
    anchorHistory: chainInfo.anchorHistory,
    tips: pointers,
    keepProofs: PROOF_RETENTION_SLOTS,
    servedFromSlot: slot + 1,
  });
  if (signed || slot === 0) history.addProof(slot);
  putGenesisIfReached(batch, chainInfo, history);
  const { servedFromSlot } = history;
  putStatus(batch, { ...pointers, servedFromSlot, interval: firstIntervalOf(slot) });
  return batch;
}
