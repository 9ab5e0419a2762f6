import {
  type BlockRef,
  ROOT_BYTES,
  type Root,
  readRoot,
  readUint64,
  rootBytes,
  uint64Bytes,
  ZERO_ROOT,
} from "../../../shared/bytes.js";
import {
  DEFAULT_PARAMETERS,
  isSlotTime,
  type SignatureScheme,
  schemeOfKey,
} from "../../../shared/chain-parameters.js";
import { decodeError } from "../../../shared/errors.js";
import {
  ATTESTATION_DATA_BYTES,
  CHECKPOINT_BYTES,
  checkpointBytes,
  HEADER_BYTES,
  proofOf,
  readAttestations,
  readCheckpoint,
} from "../../../shared/ssz/block-bytes.js";
import { splitDiff, splitState } from "../../../shared/ssz/state-bytes.js";
import type { FamilySpec } from "../backend/backend.js";
import { blockKey, type KeyCodec, nameKey, numberKey, rootKey, signingKey } from "./key-codecs.js";
import { decodePeerReports, encodePeerReports, type PeerReport } from "./peer-reports.js";

export interface ValueCodec<Value> {
  encode(value: Value): Uint8Array;
  /** Throws on anything but a canonical encoding. */
  decode(bytes: Buffer): Value;
}

export interface Table<Key, Value> extends FamilySpec {
  readonly key: KeyCodec<Key>;
  readonly value: ValueCodec<Value>;
}

function fixed<Value>(
  size: number,
  encode: (value: Value) => Uint8Array,
  read: (bytes: Buffer, at: number) => Value,
): ValueCodec<Value> {
  return {
    encode,
    decode: (bytes) => {
      if (bytes.length !== size) throw decodeError(`the value is not ${size} bytes long`);
      return read(bytes, 0);
    },
  };
}

const same = (bytes: Buffer): Buffer => bytes;

/** A container that stays SSZ above the store, once `check` has found it canonical. */
const sszBytes = (check: (bytes: Buffer) => unknown): ValueCodec<Buffer> => ({
  encode: same,
  decode: (bytes) => {
    check(bytes);
    return bytes;
  },
});

const root = fixed<Root>(ROOT_BYTES, rootBytes, readRoot);
const checkpoint = fixed<BlockRef>(CHECKPOINT_BYTES, checkpointBytes, readCheckpoint);
const uint64 = fixed<number>(8, uint64Bytes, readUint64);
const uint32 = fixed<number>(
  4,
  (value) => uint64Bytes(value).subarray(0, 4),
  (bytes) => bytes.readUInt32LE(0),
);
const attestationData = fixed<Buffer>(ATTESTATION_DATA_BYTES, same, same);
/** No `State` is as short as the root that stands in for one on a dead branch. */
const stateOrRoot = sszBytes((bytes) => bytes.length === ROOT_BYTES || splitState(bytes));

function table<Key, Value>(
  name: string,
  key: KeyCodec<Key>,
  value: ValueCodec<Value>,
  workload: FamilySpec["workload"] = "small",
): Table<Key, Value> {
  return { name, key, value, workload };
}

/** The storage schema. Reads, writes, column families and `verify` all derive from it. */
export const tables = {
  headers: table("block_headers", rootKey, fixed<Buffer>(HEADER_BYTES, same, same)),
  bodies: table("block_bodies", rootKey, sszBytes(readAttestations)),
  proofs: table("block_proofs", blockKey, sszBytes(proofOf), "bulk"),
  snapshots: table("state_snapshots", rootKey, stateOrRoot, "large"),
  diffs: table("state_diffs", rootKey, sszBytes(splitDiff)),
  canonical: table("canonical_blocks", numberKey("slot"), root),
  stateRoots: table("state_roots", rootKey, root),
  parents: table("fork_choice_blocks", blockKey, root),
  knownVotes: table("known_votes", numberKey("validator"), attestationData),
  pendingVotes: table("pending_votes", numberKey("validator"), attestationData),
  watermarks: table("signing_watermarks", signingKey, uint64),
  metadata: table("metadata", nameKey, { encode: (bytes: Uint8Array) => bytes, decode: same }),
} as const;

export const FAMILIES: readonly FamilySpec[] = Object.values(tables);

/** Proofs are kept at least this many slots back from the head: a day, if a slot has 4 s. */
export const PROOF_RETENTION_SLOTS = 21_600;

/** How many slots back from the head proofs are kept. */
export type KeepProofs = number | "all";

const MAX_UINT64 = Buffer.alloc(8, 0xff);

const keepProofs = fixed<KeepProofs>(
  8,
  (keep) => (keep === "all" ? MAX_UINT64 : uint64Bytes(keep)),
  (bytes) => {
    if (bytes.equals(MAX_UINT64)) return "all";
    const slots = readUint64(bytes, 0);
    if (Number.isSafeInteger(slots) && slots >= PROOF_RETENTION_SLOTS) return slots;
    throw decodeError(`proofs cannot be kept for ${slots} slots`);
  },
);

const signatureScheme = fixed<SignatureScheme>(
  8,
  ({ publicKeyBytes }) => uint64Bytes(publicKeyBytes),
  (bytes) => {
    const scheme = schemeOfKey(readUint64(bytes, 0));
    if (scheme) return scheme;
    throw decodeError("no signature scheme has keys of that size");
  },
);

const slotTime = fixed<number>(8, uint64Bytes, (bytes) => {
  const slotMs = readUint64(bytes, 0);
  if (isSlotTime(slotMs)) return slotMs;
  throw decodeError(`a slot cannot last ${slotMs} ms`);
});

/** The rows of `metadata`, by their keys. */
export interface Metadata {
  readonly schema_version: number;
  readonly chain_fingerprint: Root;
  readonly fork_version: number;
  readonly ssz_schema_digest: Root;
  readonly public_key_bytes: SignatureScheme;
  readonly milliseconds_per_slot: number;
  /** 0 if the genesis names none. */
  readonly attestation_committee_count: number;
  readonly head: Root;
  readonly head_start: Root;
  readonly safe_target: Root;
  readonly latest_justified: BlockRef;
  readonly latest_finalized: BlockRef;
  readonly served_from_slot: number;
  readonly last_processed_interval: number;
  readonly keep_proofs: KeepProofs;
  readonly peer_reports: readonly PeerReport[];
}

export const metadataValues: { [Name in keyof Metadata]: ValueCodec<Metadata[Name]> } = {
  schema_version: uint32,
  chain_fingerprint: root,
  fork_version: uint64,
  ssz_schema_digest: root,
  public_key_bytes: signatureScheme,
  milliseconds_per_slot: slotTime,
  attestation_committee_count: uint64,
  head: root,
  head_start: root,
  safe_target: root,
  latest_justified: checkpoint,
  latest_finalized: checkpoint,
  served_from_slot: uint64,
  last_processed_interval: uint64,
  keep_proofs: keepProofs,
  peer_reports: { encode: encodePeerReports, decode: decodePeerReports },
};

/** What it means when one of these rows is absent. */
export const metadataDefaults: Partial<Metadata> = {
  public_key_bytes: DEFAULT_PARAMETERS.scheme,
  milliseconds_per_slot: DEFAULT_PARAMETERS.slotMs,
  attestation_committee_count: 0,
  keep_proofs: PROOF_RETENTION_SLOTS,
  head_start: ZERO_ROOT,
  peer_reports: [],
};
