import {
  asBuffer,
  type BlockRef,
  copyOf,
  ROOT_BYTES,
  type Root,
  readRoot,
  readUint64,
  sameBytes,
  uint64Bytes,
  writeRoot,
  ZERO_ROOT,
} from "../../../shared/bytes.js";
import {
  type ChainParameters,
  DEFAULT_PARAMETERS,
  describeScheme,
} from "../../../shared/chain-parameters.js";
import { messageOf, VerityError } from "../../../shared/errors.js";
import {
  bodyRoot,
  type ChainConstants,
  constantsOf,
  headerRoot,
  stateRoot,
} from "../../../shared/merkle/roots.js";
import { emptyBitlist } from "../../../shared/ssz/bitlist.js";
import {
  CHECKPOINT_BYTES,
  HEADER,
  HEADER_BYTES,
  proofOf,
  readCheckpoint,
  withStateRoot,
} from "../../../shared/ssz/block-bytes.js";
import { BlockBody, containersOf } from "../../../shared/ssz/containers.js";
import { countValidators, keyOf, schemeOfRegistry } from "../../../shared/ssz/registry.js";
import { joinState, type StateFields, splitState } from "../../../shared/ssz/state-bytes.js";
import { type DecodedBlock, decodeBlock } from "../../../shared/tasks/slab-block-layout.js";
import { findTallyError } from "../../../shared/transition/post-state.js";
import { checkGenesis, type Genesis } from "./genesis-file.js";

/** The block and state that a database starts from, checked against each other. */
export interface Anchor extends BlockRef {
  readonly constants: ChainConstants;
  readonly stateRoot: Root;
  readonly state: Buffer;
  readonly header: Buffer;
  readonly body?: Buffer;
  /** Present only with a proof. */
  readonly signed?: DecodedBlock;
}

/** `fields` holds its header with a zero state root. */
function anchorOf(fields: StateFields): Anchor {
  const constants = constantsOf(fields);
  const root = stateRoot(fields, constants);
  const header = withStateRoot(fields.latestBlockHeader, root);
  const slot = readUint64(fields.slot, 0);
  return {
    slot,
    root: headerRoot(header),
    constants,
    stateRoot: root,
    state: joinState(fields),
    header,
  };
}

/** The genesis of the chain with this genesis time and registry. */
export function genesisAnchorOf({
  config,
  validators,
}: Pick<ChainConstants, "config" | "validators">): Anchor {
  const body = asBuffer(BlockBody.serialize({ attestations: [] }));
  const latestBlockHeader = Buffer.alloc(HEADER_BYTES);
  writeRoot(latestBlockHeader, HEADER.bodyRoot, bodyRoot(body));
  const anchor = anchorOf({
    config: asBuffer(config),
    slot: uint64Bytes(0),
    latestBlockHeader,
    latestJustified: Buffer.alloc(CHECKPOINT_BYTES),
    latestFinalized: Buffer.alloc(CHECKPOINT_BYTES),
    historicalBlockHashes: Buffer.alloc(0),
    justifiedSlots: asBuffer(emptyBitlist(0)),
    validators: asBuffer(validators),
    justificationsRoots: Buffer.alloc(0),
    justificationsValidators: asBuffer(emptyBitlist(0)),
  });
  return { ...anchor, body };
}

export function genesisAnchor(genesis: Genesis): Anchor {
  const { Validator } = containersOf(checkGenesis(genesis).scheme);
  const validators = genesis.validators.map((keys, index) =>
    Validator.serialize({ ...keys, index: BigInt(index) }),
  );
  return genesisAnchorOf({
    config: uint64Bytes(genesis.genesisTime),
    validators: Buffer.concat(validators),
  });
}

/** A chain as its genesis defines it. */
export interface ChainDefinition {
  readonly genesis: Anchor;
  readonly parameters: ChainParameters;
}

export function defineChain(genesis: Genesis): ChainDefinition {
  return { parameters: checkGenesis(genesis), genesis: genesisAnchor(genesis) };
}

export function genesisOf(
  { config, validators }: ChainConstants,
  { slotMs, attestationCommitteeCount }: ChainParameters,
): Genesis {
  return {
    ...(slotMs !== DEFAULT_PARAMETERS.slotMs && { slotMs }),
    attestationCommitteeCount,
    genesisTime: readUint64(asBuffer(config), 0),
    validators: Array.from({ length: countValidators({ validators }) }, (_, index) => ({
      attestationPublicKey: copyOf(keyOf(validators, index, "attestation")),
      proposalPublicKey: copyOf(keyOf(validators, index, "proposal")),
    })),
  };
}

const invalid = (problem: string): VerityError =>
  new VerityError("INVALID_CHECKPOINT", `the checkpoint state ${problem}`);

function decodePart<T>(what: string, decode: () => T): T {
  try {
    return decode();
  } catch (error) {
    throw new VerityError(
      "DECODE_ERROR",
      `the checkpoint is not an SSZ ${what}: ${messageOf(error)}`,
    );
  }
}

/** What every post-state satisfies, and the transition and the store rely on. */
function checkShape(fields: StateFields): void {
  const slot = readUint64(fields.slot, 0);
  if (readUint64(fields.latestBlockHeader, HEADER.slot) !== slot)
    throw invalid("has moved past its latest block; use that block's post-state");
  if (fields.historicalBlockHashes.length !== slot * ROOT_BYTES)
    throw invalid("has a history whose length is not its slot");
  const justified = readCheckpoint(fields.latestJustified);
  if (justified.slot > slot || readCheckpoint(fields.latestFinalized).slot > justified.slot)
    throw invalid("has its checkpoints out of order");
  const tallyError = findTallyError(fields);
  if (tallyError) throw tallyError;
}

/** Checks a checkpoint `State`, and its `SignedBlock` if there is one, against the chain. */
export function checkpointAnchor(
  chain: ChainConstants,
  state: Uint8Array,
  block?: Uint8Array,
): Anchor {
  const fields = decodePart("State", () => splitState(state));
  if (fields.validators.length === 0) throw invalid("has no validators");
  const found = schemeOfRegistry(fields.validators);
  const own = schemeOfRegistry(chain.validators);
  if (found !== own)
    throw invalid(
      `belongs to another chain: it has ${describeScheme(found)}, and this one ${describeScheme(own)}`,
    );
  if (!sameBytes(fields.config, chain.config))
    throw invalid("belongs to another chain: its genesis time differs");
  if (!sameBytes(fields.validators, chain.validators))
    throw invalid("belongs to another chain: its validators differ");
  checkShape(fields);

  // Some servers fill in the header's state root.
  const anchor = anchorOf({
    ...fields,
    latestBlockHeader: withStateRoot(fields.latestBlockHeader, ZERO_ROOT),
  });
  const signed = block && decodePart("SignedBlock", () => decodeBlock(block));
  for (const claimed of [readRoot(fields.latestBlockHeader, HEADER.stateRoot), signed?.stateRoot]) {
    if (claimed === undefined || claimed === anchor.stateRoot) continue;
    if (claimed === ZERO_ROOT && claimed !== signed?.stateRoot) continue;
    const message = `the checkpoint block names state ${claimed}, but the state's root is ${anchor.stateRoot}`;
    throw new VerityError("ANCHOR_STATE_ROOT_MISMATCH", message);
  }
  if (signed && signed.root !== anchor.root) throw invalid("holds the header of another block");

  if (anchor.slot === 0) {
    const genesis = genesisAnchorOf(chain);
    if (anchor.root !== genesis.root) throw invalid("is at slot 0, but is not the genesis state");
    return genesis;
  }
  if (!signed) return anchor;
  // An empty proof is how some servers say that they have none.
  const hasProof = proofOf(signed.aggregate).length > 0;
  return { ...anchor, body: signed.body, signed: hasProof ? signed : undefined };
}
