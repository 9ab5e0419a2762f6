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

/** Slots, both ends included. */
export interface SlotRange {
  /** The lowest. */
  readonly fromSlot: number;
  /** The highest. */
  readonly toSlot: number;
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

// A block names the last few blocks again and again. Giving each root as the same string every time
// spares making it, and hashing it for each look-up.
const RECENT_ROOTS = 1024;
const recentRoots = new Array<Root>(RECENT_ROOTS).fill(ZERO_ROOT);
const recentRootBytes = Array.from({ length: RECENT_ROOTS }, () =>
  Buffer.allocUnsafe(ROOT_BYTES).fill(0),
);

const placeOf = (firstByte: number, lastByte: number): number =>
  (256 * firstByte + lastByte) % RECENT_ROOTS;

const HEX_DIGITS = Buffer.from("0123456789abcdef");
const rootText = Buffer.from(ZERO_ROOT);

/** Joining `0x` to the digits would make a string of two parts, which is larger and slower to compare. */
function spellRoot(bytes: Uint8Array): Root {
  for (let at = 0; at < ROOT_BYTES; at++) {
    const byte = bytes[at] ?? 0;
    rootText[2 + 2 * at] = HEX_DIGITS[byte >> 4] ?? 0;
    rootText[3 + 2 * at] = HEX_DIGITS[byte & 0xf] ?? 0;
  }
  return rootText.toString("latin1") as Root;
}

export function readRoot(bytes: Uint8Array, at: number): Root {
  const last = bytes[at + ROOT_BYTES - 1];
  const place = placeOf(bytes[at] ?? 0, last ?? 0);
  const recent = recentRootBytes[place];
  if (last === undefined || !recent) throw new RangeError(`there is no root at byte ${at}`);
  if (!sameRoot(bytes, at, recent, 0)) {
    for (let byte = 0; byte < ROOT_BYTES; byte++) recent[byte] = bytes[at + byte] ?? 0;
    recentRoots[place] = spellRoot(recent);
  }
  return recentRoots[place] ?? ZERO_ROOT;
}

/** Compares two roots where they lie. */
export function sameRoot(a: Uint8Array, aAt: number, b: Uint8Array, bAt: number): boolean {
  if (aAt + ROOT_BYTES > a.length) return false;
  for (let byte = 0; byte < ROOT_BYTES; byte++) if (a[aAt + byte] !== b[bAt + byte]) return false;
  return true;
}

/** Of the character code of a hex digit. */
const digitValue = (code: number): number => (code & 0xf) + 9 * (code >> 6);

const byteOf = (root: Root, index: number): number =>
  (digitValue(root.charCodeAt(2 + 2 * index)) << 4) | digitValue(root.charCodeAt(3 + 2 * index));

export function writeRoot(bytes: Uint8Array, at: number, root: Root): void {
  const place = placeOf(byteOf(root, 0), byteOf(root, ROOT_BYTES - 1));
  const recent = recentRoots[place] === root && recentRootBytes[place];
  if (recent) bytes.set(recent, at);
  else for (let byte = 0; byte < ROOT_BYTES; byte++) bytes[at + byte] = byteOf(root, byte);
}

/** Like `fromHex`, for a root that has been checked already. */
export function rootBytes(root: Root): Buffer {
  const bytes = Buffer.allocUnsafe(ROOT_BYTES);
  writeRoot(bytes, 0, root);
  return bytes;
}

// Each block needs dozens of the calls below. Buffer's own check their arguments at such length
// that a short import spent more time compiling them than running them.

export function readUint32(bytes: Uint8Array, at: number): number {
  const last = bytes[at + 3];
  if (last === undefined) throw new RangeError(`there is no number at byte ${at}`);
  const low = (bytes[at] ?? 0) | ((bytes[at + 1] ?? 0) << 8) | ((bytes[at + 2] ?? 0) << 16);
  return (low | (last << 24)) >>> 0;
}

export function writeUint32(bytes: Uint8Array, at: number, value: number): void {
  const fits = value >= 0 && value < 2 ** 32 && at + 4 <= bytes.length;
  if (!fits) throw new RangeError(`${value} does not fit at byte ${at}`);
  bytes[at] = value;
  bytes[at + 1] = value >>> 8;
  bytes[at + 2] = value >>> 16;
  bytes[at + 3] = value >>> 24;
}

/**
 * A 64-bit number from its halves. V8 keeps a small integer unboxed, but not the result of a
 * multiplication this large, and one boxed slot makes it box the slot of every object of that shape.
 */
export const joinHalves = (high: number, low: number): number =>
  high === 0 ? low : high * 2 ** 32 + low;

/** Rounds above 2^53, so use the bytes where the exact value is hashed or stored. */
export function readUint64(bytes: Uint8Array, at: number): number {
  return joinHalves(readUint32(bytes, at + 4), readUint32(bytes, at));
}

export function writeUint64(bytes: Buffer, at: number, value: number): void {
  writeUint32(bytes, at, value >>> 0);
  writeUint32(bytes, at + 4, value / 2 ** 32);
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
