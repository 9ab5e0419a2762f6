import {
  isInAlignedMemory,
  PAGE_BYTES,
  pageEnd,
  pageStart,
} from "../../../../shared/threads/shared-memory.js";

/** Values as the whole pages that one write puts in a segment. */
export interface PageLayout {
  readonly buffers: readonly Uint8Array[];
  /** Where each value starts, counted from the first page. */
  readonly offsets: readonly number[];
  readonly sizeBytes: number;
}

interface Piece {
  readonly buffer: ArrayBufferLike;
  readonly start: number;
  end: number;
}

const PADDING = new ArrayBuffer(PAGE_BYTES);

/** Lays values out in whole pages without copying. Neighbours in aligned memory become one buffer, with the bytes between them. */
export function layOutInPages(values: readonly Uint8Array[]): PageLayout {
  const pieces: Piece[] = [];
  const offsets: number[] = [];
  let sizeBytes = 0;
  for (const value of values) {
    const { buffer, byteOffset, length } = value;
    if (!isInAlignedMemory(value)) {
      const padding = pageEnd(length) - length;
      pieces.push(
        { buffer, start: byteOffset, end: byteOffset + length },
        { buffer: PADDING, start: 0, end: padding },
      );
      offsets.push(sizeBytes);
      sizeBytes += length + padding;
      continue;
    }
    const start = pageStart(byteOffset);
    const end = pageEnd(byteOffset + length);
    let piece = pieces.at(-1);
    if (piece?.buffer !== buffer || start < piece.start || start > piece.end || end < piece.end) {
      piece = { buffer, start, end: start };
      pieces.push(piece);
    }
    sizeBytes += end - piece.end;
    piece.end = end;
    offsets.push(sizeBytes - (end - byteOffset));
  }
  const buffers = pieces.map(
    ({ buffer, start, end }) => new Uint8Array(buffer, start, end - start),
  );
  return { buffers, offsets, sizeBytes };
}
