import { VerityError } from "./errors.js";

/** A 32-byte root as `0x` and 64 lower-case hex digits. Roots sort as their bytes do. */
export type Root = `0x${string}`;

/** A block, by slot and root. */
export interface BlockRef {
  /** Counted from genesis. */
  readonly slot: number;
  /** The root of the block, which is also that of its header. */
  readonly root: Root;
}

export const ROOT_BYTES = 32;
/** The root that stands for no block. */
export const ZERO_ROOT: Root = `0x${"0".repeat(64)}`;

/** The same memory, with `Buffer`'s methods. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Bytes as `0x` and lower-case hex digits. */
export function toHex(bytes: Uint8Array): `0x${string}` {
  return `0x${asBuffer(bytes).toString("hex")}`;
}

/** The bytes of `0x` hex, such as a root. Anything else throws `INVALID_ARGUMENT`. */
export function fromHex(hex: string): Buffer {
  // `Buffer.from` alone would stop silently at the first character that is not a digit.
  if (hex.length % 2 === 0 && /^0x[0-9a-f]*$/i.test(hex)) return Buffer.from(hex.slice(2), "hex");
  const message = `${JSON.stringify(hex.slice(0, 80))} is not 0x and pairs of hex digits`;
  throw new VerityError("INVALID_ARGUMENT", message);
}

export function readRoot(bytes: Buffer, at: number): Root {
  return `0x${bytes.toString("hex", at, at + ROOT_BYTES)}`;
}

export function writeRoot(bytes: Buffer, at: number, root: Root): void {
  bytes.write(root.slice(2), at, ROOT_BYTES, "hex");
}

/** Rounds above 2^53, so use the bytes where the exact value is hashed or stored. */
export function readUint64(bytes: Buffer, at: number): number {
  return bytes.readUInt32LE(at) + bytes.readUInt32LE(at + 4) * 2 ** 32;
}

export function writeUint64(bytes: Buffer, at: number, value: number): void {
  bytes.writeUInt32LE(value % 2 ** 32, at);
  bytes.writeUInt32LE(Math.floor(value / 2 ** 32), at + 4);
}

export function uint64Bytes(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  writeUint64(bytes, 0, value);
  return bytes;
}

/** Below this, the call into native code costs more than it saves. */
const NATIVE_COPY_MIN_BYTES = 512;

/** Copies ranges that do not overlap with `fill`, since `set` is slow on unaligned shared memory. */
export function copyInto(target: Buffer, at: number, source: Uint8Array): void {
  if (source.length < NATIVE_COPY_MIN_BYTES) target.set(source, at);
  else target.fill(source, at, at + source.length);
}

export function copyOf(source: Uint8Array): Buffer {
  const copy = Buffer.allocUnsafe(source.length);
  copyInto(copy, 0, source);
  return copy;
}

export function sameBytes(a: Uint8Array, b: Uint8Array): boolean {
  return Buffer.compare(a, b) === 0;
}

/** Strips an object that is more than a reference down to one. */
export function refOf({ slot, root }: BlockRef): BlockRef {
  return { slot, root };
}

export const rootsOf = (blocks: readonly BlockRef[]): Root[] => blocks.map(({ root }) => root);

/** Checks a root that a caller typed, and brings it to lower case. */
export function parseRoot(text: string): Root {
  if (/^0x[0-9a-f]{64}$/i.test(text)) return text.toLowerCase() as Root;
  const message = `${JSON.stringify(text)} is not a root, which is 0x and 64 hex digits`;
  throw new VerityError("INVALID_ARGUMENT", message);
}
