import { createHash } from "node:crypto";
import {
  BitListType,
  ByteListType,
  ByteVectorType,
  ContainerType,
  ListCompositeType,
  type Type,
  UintBigintType,
} from "@chainsafe/ssz";
import { asBuffer, type Root, toHex } from "../../../shared/bytes.js";
import {
  type ChainParameters,
  describeScheme,
  type SignatureScheme,
} from "../../../shared/chain-parameters.js";
import { FORK_VERSION } from "../../../shared/constants.js";
import { messageOf, VerityError } from "../../../shared/errors.js";
import {
  AttestationData,
  BlockBody,
  BlockHeader,
  Checkpoint,
  containersOf,
  MultiMessageAggregate,
  StateDiff,
} from "../../../shared/ssz/containers.js";
import type { Backend } from "../backend/backend.js";
import { type Metadata, metadataDefaults, metadataValues, tables } from "./schema.js";
import { corruption, missingRow, TableReader, WriteBatch } from "./tables.js";

/** Format 2 can store a segment pointer in place of a proof, and reads format 1 data unchanged. */
const SCHEMA_VERSION = 2;
const READABLE_VERSIONS = [1, SCHEMA_VERSION];

/** The order is part of the format. */
const storedTypes = (scheme: SignatureScheme): Record<string, Type<unknown>> => ({
  BlockHeader,
  BlockBody,
  MultiMessageAggregate,
  State: containersOf(scheme).State,
  StateDiff,
  Checkpoint,
  AttestationData,
});

/** What ties a database to one chain and one storage format. */
export interface Identity {
  /** The version of the tables and their keys. */
  readonly schemaVersion: number;
  /** The root of the genesis state. */
  readonly chainFingerprint: Root;
  /** The protocol's fork. */
  readonly forkVersion: number;
  /** A hash of the shapes of all stored SSZ types. */
  readonly sszSchemaDigest: Root;
}

/** Spelled out here, so that a new release of the SSZ library cannot change the digest. */
function shapeOf(type: Type<unknown>): string {
  if (type instanceof UintBigintType) return `uint${8 * type.byteLength}`;
  if (type instanceof ByteVectorType) return `Bytes${type.lengthBytes}`;
  if (type instanceof ByteListType) return `ByteList[${type.limitBytes}]`;
  if (type instanceof BitListType) return `Bitlist[${type.limitBits}]`;
  if (type instanceof ListCompositeType) return `List[${shapeOf(type.elementType)},${type.limit}]`;
  if (!(type instanceof ContainerType)) throw new Error(`no manifest form for ${type.typeName}`);
  const fields = Object.entries<Type<unknown>>(type.fields);
  return `{${fields.map(([name, field]) => `${name}:${shapeOf(field)}`).join(",")}}`;
}

function storedTypeManifest(scheme: SignatureScheme, schemaVersion: number): string {
  const lines = Object.entries(storedTypes(scheme)).map(
    ([name, type]) => `${name}=${shapeOf(type)}\n`,
  );
  return `verity-db stored types v${schemaVersion}\n${lines.join("")}`;
}

export function identityOf(
  chainFingerprint: Root,
  scheme: SignatureScheme,
  schemaVersion = SCHEMA_VERSION,
): Identity {
  return {
    schemaVersion,
    chainFingerprint,
    forkVersion: FORK_VERSION,
    sszSchemaDigest: toHex(
      createHash("sha256").update(storedTypeManifest(scheme, schemaVersion)).digest(),
    ),
  };
}

export function putIdentity(batch: WriteBatch, identity: Identity): void {
  batch.putMetadata("schema_version", identity.schemaVersion);
  batch.putMetadata("chain_fingerprint", identity.chainFingerprint);
  batch.putMetadata("fork_version", identity.forkVersion);
  batch.putMetadata("ssz_schema_digest", identity.sszSchemaDigest);
}

/** A row that would hold its default is left out. */
export function putParameters(batch: WriteBatch, parameters: ChainParameters): void {
  const { scheme, slotMs, attestationCommitteeCount: subnets } = parameters;
  if (scheme !== metadataDefaults.public_key_bytes) batch.putMetadata("public_key_bytes", scheme);
  if (slotMs !== metadataDefaults.milliseconds_per_slot)
    batch.putMetadata("milliseconds_per_slot", slotMs);
  if (subnets) batch.putMetadata("attestation_committee_count", subnets);
}

export function parametersOf(metadata: Metadata): ChainParameters {
  return {
    scheme: metadata.public_key_bytes,
    slotMs: metadata.milliseconds_per_slot,
    attestationCommitteeCount: metadata.attestation_committee_count || undefined,
  };
}

/** The chain that a database is expected to hold. */
export interface ExpectedChain {
  readonly genesis: { readonly stateRoot: Root };
  readonly parameters: ChainParameters;
}

/** Reads the rows of `metadata` that are asked for, and so works beside damaged ones. */
type ReadRow = <Name extends keyof Metadata>(name: Name) => Metadata[Name];

function rowReader(rows: ReadonlyMap<string, Uint8Array>): ReadRow {
  return (name) => {
    const bytes = rows.get(name);
    const absent = metadataDefaults[name];
    if (!bytes && absent !== undefined) return absent;
    if (!bytes) throw missingRow(tables.metadata, name);
    try {
      return metadataValues[name].decode(asBuffer(bytes));
    } catch (error) {
      throw corruption(tables.metadata, name, messageOf(error));
    }
  };
}

function checkChain(read: ReadRow, { genesis, parameters }: ExpectedChain): void {
  const facts = [
    ["it has", describeScheme(read("public_key_bytes")), describeScheme(parameters.scheme)],
    ["metadata[chain_fingerprint] is", read("chain_fingerprint"), genesis.stateRoot],
    ["its slots last", `${read("milliseconds_per_slot")} ms`, `${parameters.slotMs} ms`],
  ];
  for (const [what, found, expected] of facts) {
    if (found === expected) continue;
    const message = `the database belongs to another chain: ${what} ${found}, not ${expected}`;
    throw new VerityError("IDENTITY_MISMATCH", message);
  }
}

/** Throws unless the database holds this chain. It reads no other row than those that tell. */
export async function requireChain(reader: TableReader, chain: ExpectedChain): Promise<void> {
  checkChain(rowReader(new Map(await reader.all(tables.metadata))), chain);
}

/** All of `metadata`, if the database has a format that this release reads and, where given, this chain. */
export async function readMetadata(reader: TableReader, chain?: ExpectedChain): Promise<Metadata> {
  const rows = new Map(await reader.all(tables.metadata));
  const read = rowReader(rows);
  const expect = (name: keyof Metadata, expected: number | Root, meaning: string): void => {
    const found = read(name);
    if (found === expected) return;
    const message = `the database ${meaning}: metadata[${name}] is ${found}, not ${expected}`;
    throw new VerityError("IDENTITY_MISMATCH", message);
  };
  // The version comes first: in another format, any other row may look like damage.
  const version = read("schema_version");
  if (!READABLE_VERSIONS.includes(version))
    expect("schema_version", SCHEMA_VERSION, "has another storage format");
  const identity = identityOf(read("chain_fingerprint"), read("public_key_bytes"), version);
  expect("fork_version", identity.forkVersion, "belongs to another fork");
  expect("ssz_schema_digest", identity.sszSchemaDigest, "stores other SSZ types");
  if (chain) checkChain(read, chain);

  for (const name of rows.keys()) {
    if (!Object.hasOwn(metadataValues, name))
      throw corruption(tables.metadata, name, "unknown key");
  }
  const names = Object.keys(metadataValues) as (keyof Metadata)[];
  return Object.fromEntries(names.map((name) => [name, read(name)])) as unknown as Metadata;
}

export async function readIdentity(reader: TableReader): Promise<Identity> {
  const metadata = await readMetadata(reader);
  return identityOf(metadata.chain_fingerprint, metadata.public_key_bytes, metadata.schema_version);
}

/** Marks a database as of this release's format, durably, before anything of that format goes in. */
export async function upgradeFormat(backend: Backend): Promise<void> {
  const metadata = await readMetadata(new TableReader(backend));
  if (metadata.schema_version === SCHEMA_VERSION) return;
  const batch = new WriteBatch();
  putIdentity(batch, identityOf(metadata.chain_fingerprint, metadata.public_key_bytes));
  await backend.write(batch.operations);
  await backend.sync();
}
