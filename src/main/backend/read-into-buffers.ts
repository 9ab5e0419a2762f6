import { copyInto } from "../../shared/bytes.js";
import type { ByteReader, ScatterTarget } from "./backend.js";

/** Copies a value into the pieces that stand for it. */
export function copyToPieces(value: Buffer, pieces: readonly Buffer[]): void {
  let at = 0;
  for (const piece of pieces) {
    copyInto(piece, 0, value.subarray(at, at + piece.length));
    at += piece.length;
  }
}

/** `ByteReader.scatter`, for any reader. */
export async function scatter(
  reader: ByteReader,
  family: string,
  keys: readonly Uint8Array[],
  target: ScatterTarget,
): Promise<void> {
  if (reader.scatter) return reader.scatter(family, keys, target);
  const values = await reader.get(family, keys);
  const pieces = target.place(values.map((value) => value?.length));
  for (const [index, value] of values.entries())
    if (value) copyToPieces(value, pieces[index] ?? []);
  await target.checksums();
}
