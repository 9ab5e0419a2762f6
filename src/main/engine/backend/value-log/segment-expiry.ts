import { InFlight } from "../../../../shared/async/in-flight.js";
import { messageOf } from "../../../../shared/errors.js";
import type { Logger } from "../../../../shared/telemetry.js";
import type { ByteReader, KeyRange } from "../backend.js";
import { decodePointer, isPointer } from "./encoding.js";
import type { SegmentFiles } from "./segment-files.js";

/** Looks at the pointers themselves, since backfill and rewritten keys follow no order. */
export async function isPointedAt(
  reader: ByteReader,
  family: string,
  segment: number,
  range?: KeyRange,
): Promise<boolean> {
  // A malformed pointer may have meant any segment.
  const names = (stored: Buffer): boolean =>
    isPointer(stored) && (decodePointer(stored)?.segment ?? segment) === segment;
  for await (const page of reader.scan(family, range))
    if (page.some(({ value }) => names(value))) return true;
  return false;
}

/** Deletes the file of an expired segment once no snapshot or read can still point into it. */
export class RetiredSegments {
  readonly #remove: (segment: number) => Promise<void>;
  readonly #retired = new Map<number, { readonly deadFrom: number; readonly sizeBytes: number }>();
  readonly #readers = new Set<{ readonly version: number }>();
  readonly #removals = new InFlight("removals");

  constructor(files: SegmentFiles, logger?: Logger) {
    this.#remove = (segment) =>
      files
        .remove(segment)
        .catch((error: unknown) =>
          logger?.warn(`an expired segment stays until the next open: ${messageOf(error)}`),
        );
  }

  sizeOf(segment: number): number {
    return this.#retired.get(segment)?.sizeBytes ?? 0;
  }

  /** Keeps what `version` points at until the returned function is called. */
  hold(version: number): () => void {
    const reader = { version };
    this.#readers.add(reader);
    return () => {
      if (this.#readers.delete(reader)) this.#removeUnread();
    };
  }

  /** Call once it is durable that no version from `deadFrom` on points into the segment. */
  add(segment: number, sizeBytes: number, deadFrom: number): void {
    this.#retired.set(segment, { deadFrom, sizeBytes });
    this.#removeUnread();
  }

  idle(): Promise<void> {
    return this.#removals.drain();
  }

  #removeUnread(): void {
    for (const [segment, { deadFrom }] of this.#retired) {
      if ([...this.#readers].some(({ version }) => version < deadFrom)) continue;
      this.#retired.delete(segment);
      void this.#removals.run(() => this.#remove(segment));
    }
  }
}
