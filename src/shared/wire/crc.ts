import { loadNative } from "../installation.js";

// The package is pinned, because its release 1.10.8 takes nearly four times as long on x64.
export const { crc32c } = loadNative<typeof import("@node-rs/crc32")>("@node-rs/crc32");

// A CRC is a remainder of polynomials over GF(2), written with the lowest power in the highest bit.
const POLYNOMIAL = 0x82f63b78;
const X_TO_THE_8 = 1 << 23;

function multiply(a: number, b: number): number {
  let product = 0;
  for (let bits = a | 0, term = b | 0; bits !== 0; bits <<= 1) {
    product ^= term & (bits >> 31);
    term = (term >>> 1) ^ (POLYNOMIAL & -(term & 1));
  }
  return product;
}

/** Entry `n` is what 2^n more bytes multiply a CRC by. */
const SHIFTS = [X_TO_THE_8];
for (let shift = X_TO_THE_8; SHIFTS.length < 32; SHIFTS.push(shift)) shift = multiply(shift, shift);

/**
 * The CRC-32C of two runs of bytes end to end, from the CRC of each. It is its own inverse: given
 * the CRCs of the first run and of both, it yields that of the second. So the checksums of a
 * block's frames and that of its stored proof follow from each other, without a second pass.
 */
export function joinCrcs(first: number, second: number, secondBytes: number): number {
  let shifted = first;
  for (let left = secondBytes, power = 0; left > 0; left >>>= 1, power++)
    if (left & 1) shifted = multiply(SHIFTS[power] ?? 0, shifted);
  return (shifted ^ second) >>> 0;
}
