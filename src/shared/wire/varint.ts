import { decodeError } from "../errors.js";

const MAX_VARINT_BYTES = 10;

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
  let value = 0n;
  for (let count = 0; count < MAX_VARINT_BYTES; count++) {
    if (at + count >= end) return undefined;
    const byte = bytes[at + count] ?? 0;
    value |= BigInt(byte & 0x7f) << BigInt(7 * count);
    if (byte >= 0x80) continue;
    if (value >> 64n !== 0n) throw decodeError("a varint overflows 64 bits");
    return { value, end: at + count + 1 };
  }
  throw decodeError(`a varint is longer than ${MAX_VARINT_BYTES} bytes`);
}
