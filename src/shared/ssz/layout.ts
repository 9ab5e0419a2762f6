import { asBuffer, copyInto, readUint32 } from "../bytes.js";
import { decodeError } from "../errors.js";

export const OFFSET_BYTES = 4;

export type Pieces<Name extends string> = Record<Name, Uint8Array | readonly Uint8Array[]>;

/** Splits and joins a container's fields as bytes, so that large ones are never decoded. */
export class Layout<Name extends string> {
  readonly #fields: readonly { name: Name; size: number | null }[];
  readonly #lastFirst: readonly { name: Name; size: number | null }[];
  readonly #fixedBytes: number;

  constructor(type: { fields: Record<Name, { fixedSize: number | null }> }) {
    const names = Object.keys(type.fields) as Name[];
    this.#fields = names.map((name) => ({ name, size: type.fields[name].fixedSize }));
    this.#lastFirst = this.#fields.toReversed();
    this.#fixedBytes = this.#fields.reduce((sum, { size }) => sum + (size ?? OFFSET_BYTES), 0);
  }

  /** The fields share the memory of `input`. */
  split(input: Uint8Array): Record<Name, Buffer> {
    const bytes = asBuffer(input);
    if (bytes.length < this.#fixedBytes) throw decodeError("an SSZ container is cut short");
    const fields = {} as Record<Name, Buffer>;
    let at = this.#fixedBytes;
    let end = bytes.length;
    for (const { name, size } of this.#lastFirst) {
      at -= size ?? OFFSET_BYTES;
      if (size !== null) {
        fields[name] = bytes.subarray(at, at + size);
        continue;
      }
      const start = readUint32(bytes, at);
      if (start > end) throw decodeError(`the SSZ offset of ${name} is out of order`);
      fields[name] = bytes.subarray(start, end);
      end = start;
    }
    if (end !== this.#fixedBytes) throw decodeError("an SSZ container has stray bytes");
    return fields;
  }

  /** A list may be given in pieces, which saves joining them first. */
  join(fields: Pieces<Name>, allocate = Buffer.allocUnsafe): Buffer {
    const parts = this.#fields.map(({ name, size }) => ({ size, pieces: [fields[name]].flat() }));
    let totalBytes = this.#fixedBytes;
    for (const { size, pieces } of parts) {
      if (size === null) for (const piece of pieces) totalBytes += piece.length;
    }
    const bytes = allocate(totalBytes);
    const write = (from: number, pieces: readonly Uint8Array[]): number =>
      pieces.reduce((at, piece) => {
        copyInto(bytes, at, piece);
        return at + piece.length;
      }, from);
    let at = 0;
    let tail = this.#fixedBytes;
    for (const { size, pieces } of parts) {
      if (size === null) {
        at = bytes.writeUInt32LE(tail, at);
        tail = write(tail, pieces);
      } else {
        at = write(at, pieces);
      }
    }
    return bytes;
  }
}
