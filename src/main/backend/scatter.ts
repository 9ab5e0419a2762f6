import { crc32c } from "../../shared/crc.js";
import type { ByteReader, Placer } from "./backend.js";

/** Copies a value into the pieces that stand for it, and returns the CRC-32C of each. */
export function copyToPieces(value: Buffer, pieces: readonly Buffer[]): number[] {
  let at = 0;
  for (const piece of pieces) at += value.copy(piece, 0, at);
  return pieces.map((piece) => crc32c(piece));
}

/** `ByteReader.scatter`, for any reader. */
export async function scatter(
  reader: ByteReader,
  family: string,
  keys: readonly Uint8Array[],
  place: Placer,
): Promise<(number[] | undefined)[]> {
  if (reader.scatter) return reader.scatter(family, keys, place);
  const values = await reader.get(family, keys);
  return values.map((value, index) => value && copyToPieces(value, place(index, value.length)));
}
