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

const PADDING = Buffer.alloc(PAGE_BYTES);

/** Lays values out in whole pages without copying. Neighbours in aligned memory become one buffer, with the bytes between them. */
export function layOutInPages(values: readonly Uint8Array[]): PageLayout {
  const buffers: Uint8Array[] = [];
  const offsets: number[] = [];
  let sizeBytes = 0;
  for (const value of values) {
    if (!isInAlignedMemory(value)) {
      buffers.push(value, PADDING.subarray(0, pageEnd(value.length) - value.length));
      offsets.push(sizeBytes);
      sizeBytes += pageEnd(value.length);
      continue;
    }
    let start = pageStart(value.byteOffset);
    const end = pageEnd(value.byteOffset + value.length);
    const last = buffers.at(-1);
    const lastEnd = last?.buffer === value.buffer ? last.byteOffset + last.length : -1;
    if (last && last.byteOffset <= start && start <= lastEnd && lastEnd <= end) {
      buffers.pop();
      start = last.byteOffset;
      sizeBytes -= last.length;
    }
    buffers.push(new Uint8Array(value.buffer, start, end - start));
    offsets.push(sizeBytes + value.byteOffset - start);
    sizeBytes += end - start;
  }
  return { buffers, offsets, sizeBytes };
}
