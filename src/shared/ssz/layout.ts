import { asBuffer, copyInto } from "../bytes.js";
import { decodeError } from "../errors.js";

export const OFFSET_BYTES = 4;

export type Fields<Name extends string> = Record<Name, Uint8Array>;

/**
 * Takes a container's bytes apart into the bytes of its fields, and puts them together, without
 * decoding any. A state's history is megabytes of roots that nothing here needs as objects.
 */
export class Layout<Name extends string> {
  readonly #fields: readonly { name: Name; size: number | null }[];
  readonly #fixedBytes: number;

  constructor(type: { fields: Record<Name, { fixedSize: number | null }> }) {
    const names = Object.keys(type.fields) as Name[];
    this.#fields = names.map((name) => ({ name, size: type.fields[name].fixedSize }));
    this.#fixedBytes = this.#fields.reduce((sum, { size }) => sum + (size ?? OFFSET_BYTES), 0);
  }

  /** The fields share the memory of `input`. */
  split(input: Uint8Array): Record<Name, Buffer> {
    const bytes = asBuffer(input);
    if (bytes.length < this.#fixedBytes) throw decodeError("an SSZ container is cut short");
    const fields = {} as Record<Name, Buffer>;
    let at = this.#fixedBytes;
    let end = bytes.length;
    for (const { name, size } of this.#fields.toReversed()) {
      at -= size ?? OFFSET_BYTES;
      if (size !== null) {
        fields[name] = bytes.subarray(at, at + size);
        continue;
      }
      const start = bytes.readUInt32LE(at);
      if (start > end) throw decodeError(`the SSZ offset of ${name} is out of order`);
      fields[name] = bytes.subarray(start, end);
      end = start;
    }
    if (end !== this.#fixedBytes) throw decodeError("an SSZ container has stray bytes");
    return fields;
  }

  /** A list goes on with its entry in `more`, if it has one, which saves joining the two first. */
  join(fields: Fields<Name>, more?: Partial<Fields<Name>>, allocate = Buffer.allocUnsafe): Buffer {
    let totalBytes = this.#fixedBytes;
    for (const { name, size } of this.#fields) {
      if (size === null) totalBytes += fields[name].length + (more?.[name]?.length ?? 0);
    }
    const bytes = allocate(totalBytes);
    let at = 0;
    let tail = this.#fixedBytes;
    const append = (part: Uint8Array | undefined): void => {
      if (part) copyInto(bytes, tail, part);
      tail += part?.length ?? 0;
    };
    for (const { name, size } of this.#fields) {
      if (size === null) {
        at = bytes.writeUInt32LE(tail, at);
        append(fields[name]);
        append(more?.[name]);
      } else {
        bytes.set(fields[name], at);
        at += size;
      }
    }
    return bytes;
  }
}
