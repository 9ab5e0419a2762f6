import { ROOT_BYTES, type Root, readRoot } from "../bytes.js";
import { HISTORICAL_ROOTS_LIMIT, VALIDATOR_REGISTRY_LIMIT } from "../constants.js";
import {
  ATTESTATION_DATA,
  type AttestationBytes,
  HEADER,
  readAttestations,
} from "../ssz/block-bytes.js";
import { schemeOfRegistry, validatorBytes } from "../ssz/registry.js";
import type { DiffFields, StateFields } from "../ssz/state-bytes.js";
import { heightFor, type MerkleBatch, type MerkleNode, merkle } from "./batch-hasher.js";
import { type Frontier, frontierOf, historyNode } from "./incremental-root.js";

const REGISTRY_HEIGHT = heightFor(VALIDATOR_REGISTRY_LIMIT);
const HISTORY_HEIGHT = heightFor(HISTORICAL_ROOTS_LIMIT);

/** The root of a single tree. Hot paths describe many trees to one batch instead. */
export function rootOf(describe: (batch: MerkleBatch) => MerkleNode): Root {
  return readRoot(
    merkle.roots((batch) => [describe(batch)]),
    0,
  );
}

function checkpointNode(batch: MerkleBatch, bytes: Uint8Array, at = 0): MerkleNode {
  return batch.pair(batch.chunk(bytes, at), batch.chunk(bytes, at + ROOT_BYTES, 8));
}

function attestationDataNode(batch: MerkleBatch, data: Uint8Array): MerkleNode {
  return batch.container([
    batch.chunk(data, ATTESTATION_DATA.slot, 8),
    checkpointNode(batch, data, ATTESTATION_DATA.head),
    checkpointNode(batch, data, ATTESTATION_DATA.target),
    checkpointNode(batch, data, ATTESTATION_DATA.source),
  ]);
}

export function bodyNode(
  batch: MerkleBatch,
  attestations: readonly AttestationBytes[],
): MerkleNode {
  const nodes = attestations.map(({ voters, data }) =>
    batch.pair(batch.bitlist(voters, VALIDATOR_REGISTRY_LIMIT), attestationDataNode(batch, data)),
  );
  return batch.withLength(batch.tree(nodes, REGISTRY_HEIGHT), attestations.length);
}

export function headerNode(
  batch: MerkleBatch,
  header: Uint8Array,
  bodyRoot = batch.chunk(header, HEADER.bodyRoot),
  stateRoot = batch.chunk(header, HEADER.stateRoot),
): MerkleNode {
  return batch.container([
    batch.chunk(header, HEADER.slot, 8),
    batch.chunk(header, HEADER.proposerIndex, 8),
    batch.chunk(header, HEADER.parentRoot),
    stateRoot,
    bodyRoot,
  ]);
}

export const attestationDataRoot = (data: Uint8Array): Root =>
  rootOf((batch) => attestationDataNode(batch, data));

export const headerRoot = (header: Uint8Array): Root =>
  rootOf((batch) => headerNode(batch, header));

export const bodyRoot = (body: Buffer): Root =>
  rootOf((batch) => bodyNode(batch, readAttestations(body)));

function registryRoot(validators: Uint8Array): Buffer {
  const scheme = schemeOfRegistry(validators);
  const keyBytes = scheme.publicKeyBytes;
  return merkle.roots((batch) => {
    const key = (at: number): MerkleNode => {
      const first = batch.chunk(validators, at);
      if (keyBytes === ROOT_BYTES) return first;
      return batch.pair(first, batch.chunk(validators, at + ROOT_BYTES, keyBytes - ROOT_BYTES));
    };
    const nodes: MerkleNode[] = [];
    for (let at = 0; at < validators.length; at += validatorBytes(scheme)) {
      const index = batch.chunk(validators, at + 2 * keyBytes, 8);
      nodes.push(batch.container([key(at), key(at + keyBytes), index]));
    }
    const count = nodes.length;
    return [batch.withLength(batch.tree(nodes, REGISTRY_HEIGHT), count)];
  });
}

/** The fields that every state of a chain shares. */
export interface ChainConstants {
  readonly config: Uint8Array;
  readonly validators: Uint8Array;
  readonly registryRoot: Uint8Array;
}

export function constantsOf({ config, validators }: StateFields): ChainConstants {
  return {
    config: new Uint8Array(config),
    validators: new Uint8Array(validators),
    registryRoot: new Uint8Array(registryRoot(validators)),
  };
}

/** A state's root from the parts that change: no work here grows with the chain's length. */
function stateNode(
  batch: MerkleBatch,
  constants: ChainConstants,
  fields: DiffFields | StateFields,
  header: MerkleNode,
  history: MerkleNode,
): MerkleNode {
  const tallyCount = fields.justificationsRoots.length / ROOT_BYTES;
  return batch.container([
    batch.chunk(constants.config, 0, 8),
    batch.chunk(fields.slot, 0, 8),
    header,
    checkpointNode(batch, fields.latestJustified),
    checkpointNode(batch, fields.latestFinalized),
    history,
    batch.bitlist(fields.justifiedSlots, HISTORICAL_ROOTS_LIMIT),
    batch.chunk(constants.registryRoot),
    batch.withLength(batch.packed(fields.justificationsRoots, HISTORY_HEIGHT), tallyCount),
    batch.bitlist(
      fields.justificationsValidators,
      HISTORICAL_ROOTS_LIMIT * VALIDATOR_REGISTRY_LIMIT,
    ),
  ]);
}

/** The root of the state that a block with this header and diff leaves behind. */
export function postStateNode(
  batch: MerkleBatch,
  constants: ChainConstants,
  header: Uint8Array,
  diff: DiffFields,
  history: MerkleNode,
): MerkleNode {
  const headerInState = headerNode(batch, header, undefined, batch.zero());
  return stateNode(batch, constants, diff, headerInState, history);
}

export function stateRoot(
  fields: StateFields,
  constants: ChainConstants = constantsOf(fields),
  frontier: Frontier = frontierOf(fields.historicalBlockHashes),
): Root {
  const length = fields.historicalBlockHashes.length / ROOT_BYTES;
  return rootOf((batch) => {
    const header = headerNode(batch, fields.latestBlockHeader);
    return stateNode(batch, constants, fields, header, historyNode(batch, frontier, length));
  });
}
