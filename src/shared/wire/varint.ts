import { decodeError } from "../errors.js";

const MAX_VARINT_BYTES = 10;
const LOW_BYTES = 4;

export function encodeVarint(value: number | bigint): Buffer {
  const bytes: number[] = [];
  let rest = BigInt(value);
  for (; rest >= 0x80n; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return Buffer.from([...bytes, Number(rest)]);
}

export function varintBytes(value: number): number {
  return value < 0x80 ? 1 : 1 + varintBytes(Math.floor(value / 0x80));
}

/** Reads unsigned LEB128 at `at`, or returns `undefined` if the bytes end first. */
export function readVarint(
  bytes: Uint8Array,
  at: number,
  end: number = bytes.length,
): { value: bigint; end: number } | undefined {
  // Two numbers hold the bits exactly, and cost far less than a bigint for each byte.
  let low = 0;
  let high = 0;
  for (let count = 0; count < MAX_VARINT_BYTES; count++) {
    if (at + count >= end) return undefined;
    const byte = bytes[at + count] ?? 0;
    if (count < LOW_BYTES) low |= (byte & 0x7f) << (7 * count);
    else high += (byte & 0x7f) * 2 ** (7 * (count - LOW_BYTES));
    if (byte >= 0x80) continue;
    if (high >= 2 ** (64 - 7 * LOW_BYTES)) throw decodeError("a varint overflows 64 bits");
    const value = high === 0 ? BigInt(low) : (BigInt(high) << BigInt(7 * LOW_BYTES)) + BigInt(low);
    return { value, end: at + count + 1 };
  }
  throw decodeError(`a varint is longer than ${MAX_VARINT_BYTES} bytes`);
}
