import { readRoot, readUint64 } from "../../shared/bytes.js";
import { firstIntervalOf } from "../../shared/clock.js";
import type { ChainConstants } from "../../shared/merkle/roots.js";
import { HEADER } from "../../shared/ssz/block-bytes.js";
import { countValidators, splitState } from "../../shared/ssz/state-bytes.js";
import { History } from "../../shared/transition/history.js";
import { type Anchor, genesisAnchorOf } from "../genesis/anchor.js";
import { type Identity, identityOf, putIdentity } from "../store/format-and-chain-identity.js";
import { tables } from "../store/schema.js";
import { Batch } from "../store/write-batch.js";
import { putStatus } from "./chain-status.js";
import { gaplessFrom } from "./stored-proof-range.js";

/** What is fixed for the life of a database. */
export interface ChainInfo {
  readonly identity: Identity;
  readonly constants: ChainConstants;
  readonly genesis: Anchor;
  readonly genesisTime: number;
  readonly validatorCount: number;
  /** The blocks before the anchor. */
  readonly anchorHistory: History;
}

export function chainInfoOf(constants: ChainConstants, anchorState: Uint8Array): ChainInfo {
  const genesis = genesisAnchorOf(constants);
  return {
    identity: identityOf(genesis.stateRoot),
    constants,
    genesis,
    genesisTime: readUint64(Buffer.from(constants.config), 0),
    validatorCount: countValidators(constants),
    anchorHistory: History.of(splitState(anchorState).historicalBlockHashes),
  };
}

/** Genesis has no proof and is never sent, so history that reaches it takes it from the origin. */
export function putGenesisBlock(batch: Batch, { genesis, anchorHistory }: ChainInfo): void {
  if (!genesis.body || anchorHistory.rootAt(0) !== genesis.root) return;
  batch.put(tables.headers, genesis.root, genesis.header);
  batch.put(tables.bodies, genesis.root, genesis.body);
  batch.put(tables.canonical, 0, genesis.root);
}

/** Every row of a new database. The anchor is all four pointers, whatever its state says. */
export function anchorBatch(anchor: Anchor): Batch {
  const { root, slot, header, body, signed } = anchor;
  const chainInfo = chainInfoOf(anchor.constants, anchor.state);
  const batch = new Batch();
  putIdentity(batch, chainInfo.identity);
  batch.put(tables.headers, root, header);
  if (body) batch.put(tables.bodies, root, body);
  if (signed) batch.put(tables.proofs, anchor, signed.aggregate);
  batch.put(tables.snapshots, root, anchor.state);
  batch.put(tables.stateRoots, anchor.stateRoot, root);
  batch.put(tables.canonical, slot, root);
  batch.put(tables.parents, anchor, readRoot(header, HEADER.parentRoot));

  const servedFromSlot =
    slot > 0 && !signed ? slot + 1 : gaplessFrom(slot, chainInfo.anchorHistory, () => false);
  if (servedFromSlot === 0) putGenesisBlock(batch, chainInfo);
  const pointers = { head: anchor, justified: anchor, finalized: anchor, safeTarget: anchor };
  putStatus(batch, { ...pointers, servedFromSlot, interval: firstIntervalOf(slot) });
  return batch;
}
