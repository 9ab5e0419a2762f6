import { type BlockRef, copyOf, type Root, readRoot } from "../../../../shared/bytes.js";
import {
  HEADER,
  joinSignedBlock,
  proofOf,
  readHeader,
} from "../../../../shared/ssz/block-bytes.js";
import { BlockBody } from "../../../../shared/ssz/containers.js";
import { countValidators } from "../../../../shared/ssz/registry.js";
import { readCheckpoints, splitState } from "../../../../shared/ssz/state-bytes.js";
import { tables } from "../../store/schema.js";
import { missingRow } from "../../store/tables.js";
import { checkBodies, readHeaderRow, readProofs } from "./block-rows.js";
import type { CommitSnapshot } from "./commit-snapshot.js";
import type { StateCache } from "./state-cache.js";

/** A stored block's header. */
export interface StoredHeader extends BlockRef {
  /** The validator that proposed it. */
  readonly proposerIndex: number;
  /** The root of the block before it. */
  readonly parentRoot: Root;
  /** The root of the state after it. */
  readonly stateRoot: Root;
  /** The root of its `BlockBody`. */
  readonly bodyRoot: Root;
  /** Whether the block is the head or one of its ancestors. */
  readonly canonical: boolean;
  /** The `BlockHeader`. */
  readonly headerSsz: Uint8Array;
}

/** A stored block, with as much of it as is held. */
export interface StoredBlock extends StoredHeader {
  /** Absent only for an anchor that was given as a state alone. */
  readonly body: BlockBody | undefined;
  /** Absent for genesis, for an anchor that came without one, and after pruning. */
  readonly proof: Uint8Array | undefined;
  /** The `SignedBlock`, where there is a proof. */
  readonly ssz: Uint8Array | undefined;
}

/** A block's post-state, checked against the block's state root. */
export interface StoredState {
  /** That of its block. */
  readonly slot: number;
  /** The state's own root. */
  readonly root: Root;
  /** The block that led to it. */
  readonly blockRoot: Root;
  /** Its `latest_justified`. */
  readonly justified: BlockRef;
  /** Its `latest_finalized`. */
  readonly finalized: BlockRef;
  /** The size of its registry. */
  readonly validatorCount: number;
  /** The `State`. Its header has a zero state root. */
  readonly ssz: Uint8Array;
}

export async function readStoredHeader(
  commit: CommitSnapshot,
  { slot, root }: BlockRef,
): Promise<StoredHeader> {
  const header = await readHeaderRow(commit.reader, root);
  return {
    ...readHeader(header),
    root,
    bodyRoot: readRoot(header, HEADER.bodyRoot),
    canonical: commit.ancestry(slot, slot)[0]?.root === root,
    headerSsz: header,
  };
}

export async function readStoredBlock(
  commit: CommitSnapshot,
  block: BlockRef,
): Promise<StoredBlock> {
  const { root } = block;
  const [stored, body, [aggregate]] = await Promise.all([
    readStoredHeader(commit, block),
    commit.reader.get(tables.bodies, root),
    readProofs(commit.reader, [block], commit.history),
  ]);
  if (!body) {
    if (commit.history.mustHaveBody(block) || aggregate) throw missingRow(tables.bodies, root);
    return { ...stored, body, proof: undefined, ssz: undefined };
  }
  const header = Buffer.from(stored.headerSsz);
  checkBodies([{ root, header, body }]);
  return {
    ...stored,
    body: BlockBody.deserialize(body),
    proof: aggregate && proofOf(aggregate),
    ssz: aggregate && joinSignedBlock(header, body, aggregate),
  };
}

export function describeState(ssz: Uint8Array, block: BlockRef, root: Root): StoredState {
  const fields = splitState(ssz);
  return {
    slot: block.slot,
    root,
    blockRoot: block.root,
    ...readCheckpoints(fields),
    validatorCount: countValidators(fields),
    ssz,
  };
}

/** A backfilled block has no state until the gap below it is filled. */
export async function readStoredState(
  commit: CommitSnapshot,
  states: StateCache,
  block: BlockRef,
): Promise<StoredState | undefined> {
  const node = commit.nodeWithState(block.root);
  if (!node) return undefined;
  const [{ stateRoot }, bytes] = await Promise.all([
    readStoredHeader(commit, node),
    states.stateBytes(commit.reader, node),
  ]);
  return describeState(copyOf(bytes), node, stateRoot);
}
