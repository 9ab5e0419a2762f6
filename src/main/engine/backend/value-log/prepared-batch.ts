import { copyOf } from "../../../../shared/bytes.js";
import { present } from "../../../../shared/errors.js";
import { crc32c } from "../../../../shared/wire/crc.js";
import type { Operation, Put } from "../backend.js";
import { belongsInSegment, encodePointer } from "./encoding.js";
import { layOutInPages } from "./page-layout.js";
import type { Extent, SegmentAppender } from "./segment-appender.js";

/** What a batch has put in one segment. */
interface SegmentShare {
  /** The last of its appends there, whose sync covers the others. */
  extent: Extent;
  readonly keys: Uint8Array[];
}

/** A batch whose large values of one family are on their way to segments. */
export class PreparedBatch {
  /** As the writer has them. The array may still grow. */
  readonly given: readonly Operation[];
  /** With pointers in place of those values. */
  readonly operations: Operation[] = [];
  readonly segments = new Map<number, SegmentShare>();
  readonly #family: string;
  readonly #appender: SegmentAppender;

  constructor(given: readonly Operation[], family: string, appender: SegmentAppender) {
    this.given = given;
    this.#family = family;
    this.#appender = appender;
  }

  /** Takes the operations that the batch has gained since the last call, and starts one write for their values. */
  extend(): Extent | undefined {
    const large: { readonly at: number; readonly put: Put }[] = [];
    for (let at = this.operations.length; at < this.given.length; at++) {
      const operation = present(this.given[at], "an operation");
      this.operations.push(operation);
      if (operation.family !== this.#family || operation.type !== "put") continue;
      if (belongsInSegment(operation.value)) large.push({ at, put: operation });
      // A small value is copied, so that its memory need not wait for the batch either.
      else this.#replaceValue(at, operation, copyOf(operation.value));
    }
    if (large.length === 0) return undefined;

    const layout = layOutInPages(large.map(({ put }) => put.value));
    const extent = this.#appender.append(layout);
    const { segment } = extent;
    const keys = this.segments.get(segment)?.keys ?? [];
    this.segments.set(segment, { extent, keys });
    large.forEach(({ at, put }, index) => {
      const { key, value, crc = crc32c(value) } = put;
      const offset = extent.at + present(layout.offsets[index], "a value's offset");
      this.#replaceValue(
        at,
        put,
        encodePointer({ segment, at: offset, length: value.length, crc }),
      );
      keys.push(key);
    });
    return extent;
  }

  /** Makes the values in the segments durable. */
  async sync(): Promise<void> {
    await Promise.all([...this.segments.values()].map(({ extent }) => extent.sync()));
  }

  #replaceValue(at: number, { type, family, key }: Put, value: Uint8Array): void {
    this.operations[at] = { type, family, key, value, crc: undefined };
  }
}
