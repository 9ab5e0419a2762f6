import {
  type BlockRef,
  fromHex,
  joinHalves,
  ROOT_BYTES,
  type Root,
  readRoot,
  rootBytes,
  toHex,
  writeRoot,
} from "../../../shared/bytes.js";
import { schemeOfKey } from "../../../shared/chain-parameters.js";
import { decodeError } from "../../../shared/errors.js";

export interface KeyCodec<Key> {
  encode(key: Key): Buffer;
  /** Throws on bytes that `encode` would not produce. */
  decode(bytes: Buffer): Key;
  describe(key: Key): string;
}

/** The two keys that a validator signs with. */
export type SigningRole = "attestation" | "proposal";

/** `0x` and 104 or 64 lower-case hex digits. */
export type PublicKey = `0x${string}`;

/** A key's validator index and role. */
export interface KeyPlace {
  readonly validator: number;
  readonly role: SigningRole;
}

/** In the order of their key bytes. */
export const SIGNING_ROLES: readonly SigningRole[] = ["attestation", "proposal"];

const NUMBER_BYTES = 8;

/** Big-endian, so that keys sort as their numbers do. */
function numbered(value: number, extraBytes: number): Buffer {
  const bytes = Buffer.allocUnsafe(NUMBER_BYTES + extraBytes);
  bytes.writeUInt32BE(Math.floor(value / 2 ** 32), 0);
  bytes.writeUInt32BE(value % 2 ** 32, 4);
  return bytes;
}

function expectLength(bytes: Buffer, length: number): Buffer {
  if (bytes.length !== length) throw decodeError(`the key is not ${length} bytes long`);
  return bytes;
}

function numberOf(bytes: Buffer, extraBytes: number): number {
  expectLength(bytes, NUMBER_BYTES + extraBytes);
  return joinHalves(bytes.readUInt32BE(0), bytes.readUInt32BE(4));
}

export const rootKey: KeyCodec<Root> = {
  encode: rootBytes,
  decode: (bytes) => readRoot(expectLength(bytes, ROOT_BYTES), 0),
  describe: (root) => root,
};

export const numberKey = (unit: string): KeyCodec<number> => ({
  encode: (value) => numbered(value, 0),
  decode: (bytes) => numberOf(bytes, 0),
  describe: (value) => `${unit} ${value}`,
});

export const blockKey: KeyCodec<BlockRef> = {
  encode: ({ slot, root }) => {
    const bytes = numbered(slot, ROOT_BYTES);
    writeRoot(bytes, NUMBER_BYTES, root);
    return bytes;
  },
  decode: (bytes) => ({ slot: numberOf(bytes, ROOT_BYTES), root: readRoot(bytes, NUMBER_BYTES) }),
  describe: ({ slot, root }) => `slot ${slot} ${root}`,
};

export const rootInBlockKey = (key: Buffer): Buffer => key.subarray(NUMBER_BYTES);

/** Sorts just below every key that starts with `slot`. */
export const slotBound = (slot: number): Buffer => numbered(slot, 0);

/** A key in the registry is stored under its index and role, and any other under its own bytes. */
export const signingKey: KeyCodec<KeyPlace | PublicKey> = {
  encode: (key) =>
    typeof key === "string"
      ? fromHex(key)
      : numbered(key.validator, 1).fill(SIGNING_ROLES.indexOf(key.role), NUMBER_BYTES),
  decode: (bytes) => {
    if (schemeOfKey(bytes.length)) return toHex(bytes);
    const validator = numberOf(bytes, 1);
    const role = SIGNING_ROLES[bytes.readUInt8(NUMBER_BYTES)];
    if (!role) throw decodeError("the key has an unknown role");
    return { validator, role };
  },
  describe: (key) =>
    typeof key === "string" ? `key ${key}` : `validator ${key.validator} ${key.role}`,
};

export const nameKey: KeyCodec<string> = {
  encode: (name) => Buffer.from(name, "latin1"),
  decode: (bytes) => bytes.toString("latin1"),
  describe: (name) => name,
};

export type WatermarkRow = readonly [key: KeyPlace | PublicKey, slot: number];
