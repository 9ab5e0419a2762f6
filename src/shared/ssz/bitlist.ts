import { decodeError } from "../errors.js";

/** A bitlist in its SSZ form: the bits, lowest first, then a single 1 that marks the end. */
export type Bitlist = Uint8Array;

export function bitCount(bits: Bitlist): number {
  return (bits.length - 1) * 8 + 31 - Math.clz32(bits[bits.length - 1] ?? 0);
}

export function checkBitlist(bits: Uint8Array, limit: number): void {
  if (!bits[bits.length - 1]) throw decodeError("a bitlist lacks its end marker");
  if (bitCount(bits) > limit) throw decodeError(`a bitlist has more than ${limit} bits`);
}

export function emptyBitlist(count: number): Bitlist {
  const bits = Buffer.allocUnsafe((count >> 3) + 1).fill(0);
  setBit(bits, count);
  return bits;
}

export function hasBit(bits: Uint8Array, index: number): boolean {
  return (((bits[index >> 3] ?? 0) >> (index & 7)) & 1) === 1;
}

export function setBit(bits: Uint8Array, index: number): void {
  bits[index >> 3] = (bits[index >> 3] ?? 0) | (1 << (index & 7));
}

/** Sets in `target`, from bit `to`, what is set among `count` bits of `source` from bit `from`. */
export function mergeBits(
  target: Uint8Array,
  to: number,
  source: Uint8Array,
  from: number,
  count: number,
): void {
  const readShift = from & 7;
  const writeShift = to & 7;
  for (let left = count, read = from >> 3, write = to >> 3; left > 0; left -= 8, read++, write++) {
    let byte = source[read] ?? 0;
    if (readShift > 0) byte = (byte | ((source[read + 1] ?? 0) << 8)) >> readShift;
    const shifted = (byte & (left < 8 ? (1 << left) - 1 : 0xff)) << writeShift;
    target[write] = (target[write] ?? 0) | shifted;
    if (shifted > 0xff) target[write + 1] = (target[write + 1] ?? 0) | (shifted >> 8);
  }
}

/** A new bitlist of `count` bits that starts at bit `from` of `bits`, padded with zeros. */
export function sliceBitlist(bits: Bitlist, from: number, count: number): Bitlist {
  const slice = emptyBitlist(count);
  mergeBits(slice, 0, bits, from, Math.min(count, bitCount(bits) - from));
  return slice;
}

/** A copy of `bits`, with zeros added if it has fewer than `count`. */
export function padBitlist(bits: Bitlist, count: number): Bitlist {
  const before = bitCount(bits);
  const padded = Buffer.allocUnsafe((Math.max(before, count) >> 3) + 1).fill(0);
  padded.set(bits);
  padded[before >> 3] = (bits[before >> 3] ?? 0) ^ (1 << (before & 7));
  setBit(padded, Math.max(before, count));
  return padded;
}

export function countSetBits(bits: Bitlist): number {
  let count = 0;
  for (let at = 0; at < bits.length; at++) {
    const byte = bits[at] ?? 0;
    const pairs = byte - ((byte >> 1) & 0x55);
    const nibbles = (pairs & 0x33) + ((pairs >> 2) & 0x33);
    count += (nibbles + (nibbles >> 4)) & 0x0f;
  }
  return count - 1;
}

/** The index of the last bit that is set, or −1. */
export function lastSetBit(bits: Bitlist): number {
  let index = bitCount(bits) - 1;
  while (index >= 0 && !hasBit(bits, index)) index--;
  return index;
}

export function forEachSetBit(bits: Bitlist, visit: (index: number) => void): void {
  const count = bitCount(bits);
  for (let at = 0; at < bits.length; at++) {
    for (let byte = bits[at] ?? 0; byte !== 0; byte &= byte - 1) {
      const index = 8 * at + 31 - Math.clz32(byte & -byte);
      if (index < count) visit(index);
    }
  }
}

export function setBitIndexes(bits: Bitlist): number[] {
  const indexes: number[] = [];
  forEachSetBit(bits, (index) => indexes.push(index));
  return indexes;
}

export function bitlistOf(indexes: Iterable<number>, count: number): Bitlist {
  const bits = emptyBitlist(count);
  for (const index of indexes) setBit(bits, index);
  return bits;
}
