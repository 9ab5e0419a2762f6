import { MIB } from "../../shared/constants.js";
import { encodeVarint } from "../../shared/wire/varint.js";

const PREAMBLE_BYTES = 8;
const MEMORY_SECTION = 5;
const PAGE_BYTES = 2 ** 16;
const MAX_PAGES = 2 ** 16;
const HAS_MAXIMUM = 1;

/** Sets a maximum on each memory of a core module, since V8's limit covers only JavaScript's heap. */
export function withMemoryLimit(core: Uint8Array, maxMemoryMb: number): Uint8Array {
  const limitPages = Math.min(MAX_PAGES, (maxMemoryMb * MIB) / PAGE_BYTES);
  let at = PREAMBLE_BYTES;
  const readNumber = (): number => {
    const byte = core[at++] ?? 0;
    return byte < 0x80 ? byte : (byte & 0x7f) + 0x80 * readNumber();
  };
  const readLimitedMemory = (): number[] => {
    const flags = readNumber();
    const minimum = readNumber();
    const maximum = Math.min(limitPages, flags & HAS_MAXIMUM ? readNumber() : limitPages);
    if (minimum > maximum) throw new Error("its initial memory is larger than max_memory_mb");
    return [flags | HAS_MAXIMUM, ...encodeVarint(minimum), ...encodeVarint(maximum)];
  };
  while (at < core.length) {
    const start = at;
    const section = readNumber();
    const sectionBytes = readNumber();
    if (section === MEMORY_SECTION) {
      const memories = Array.from({ length: readNumber() }, readLimitedMemory);
      const content = [...encodeVarint(memories.length), ...memories.flat()];
      const limited = Uint8Array.from([section, ...encodeVarint(content.length), ...content]);
      return Buffer.concat([core.subarray(0, start), limited, core.subarray(at)]);
    }
    at += sectionBytes;
  }
  return core;
}
