import { type BlockRef, ROOT_BYTES } from "../bytes.js";
import type { SignatureScheme } from "../chain-parameters.js";
import { HISTORICAL_ROOTS_LIMIT, VALIDATOR_REGISTRY_LIMIT } from "../constants.js";
import { decodeError } from "../errors.js";
import { checkBitlist } from "./bitlist.js";
import { readCheckpoint } from "./block-bytes.js";
import { State, StateDiff } from "./containers.js";
import { Layout, type Pieces } from "./layout.js";
import { schemeOfRegistry, validatorBytes } from "./registry.js";

const stateLayout = new Layout(State);
const diffLayout = new Layout(StateDiff);

type StateField = keyof State;
type DiffField = keyof StateDiff;

export type StateFields = Record<StateField, Buffer>;
export type DiffFields = Record<DiffField, Buffer>;

function checkList(bytes: Uint8Array, itemBytes: number, limit: number, name: string): void {
  if (bytes.length % itemBytes !== 0) throw decodeError(`${name} ends in part of an item`);
  if (bytes.length > itemBytes * limit) throw decodeError(`${name} has more than ${limit} items`);
}

function checkJustifications(fields: StateFields | DiffFields): void {
  checkBitlist(fields.justifiedSlots, HISTORICAL_ROOTS_LIMIT);
  checkList(fields.justificationsRoots, ROOT_BYTES, HISTORICAL_ROOTS_LIMIT, "justifications_roots");
  checkBitlist(fields.justificationsValidators, HISTORICAL_ROOTS_LIMIT * VALIDATOR_REGISTRY_LIMIT);
}

/** Accepts exactly the canonical encodings of a `State`, in either signature scheme. */
export function splitState(bytes: Uint8Array): StateFields {
  const fields = stateLayout.split(bytes);
  checkList(fields.historicalBlockHashes, ROOT_BYTES, HISTORICAL_ROOTS_LIMIT, "the history");
  const entryBytes = validatorBytes(schemeOfRegistry(fields.validators));
  checkList(fields.validators, entryBytes, VALIDATOR_REGISTRY_LIMIT, "the registry");
  checkJustifications(fields);
  return fields;
}

/** Accepts exactly the canonical encodings of a `StateDiff`. */
export function splitDiff(bytes: Uint8Array): DiffFields {
  const fields = diffLayout.split(bytes);
  checkJustifications(fields);
  return fields;
}

/** The result has its memory to itself, so it can be moved to another thread. */
export function joinState(fields: Pieces<StateField>): Buffer {
  return stateLayout.join(fields, Buffer.allocUnsafeSlow);
}

/** What fork choice needs from a block's post-state. */
export interface Checkpoints {
  readonly justified: BlockRef;
  readonly finalized: BlockRef;
}

export function readCheckpoints(fields: DiffFields | StateFields): Checkpoints {
  const { latestJustified, latestFinalized } = fields;
  return { justified: readCheckpoint(latestJustified), finalized: readCheckpoint(latestFinalized) };
}

export const schemeOfState = (ssz: Uint8Array): SignatureScheme =>
  schemeOfRegistry(stateLayout.split(ssz).validators);
