/** Direct I/O moves whole pages of this size, between addresses and offsets that it divides. */
export const PAGE_BYTES = 4096;
const WASM_PAGE_BYTES = 65_536;

export const pageStart = (at: number): number => at - (at % PAGE_BYTES);
export const pageEnd = (at: number): number => pageStart(at + PAGE_BYTES - 1);

/** The part of WebAssembly that is used here; TypeScript declares it only along with the DOM. */
declare const WebAssembly: {
  Memory: new (pages: {
    initial: number;
    maximum: number;
    shared: true;
  }) => {
    buffer: SharedArrayBuffer;
  };
};

const aligned = new WeakSet<ArrayBufferLike>();

/** Shared memory that starts on a page, which of all allocators only WebAssembly's promises. */
export function allocateAligned(sizeBytes: number): Buffer {
  const pages = Math.ceil(sizeBytes / WASM_PAGE_BYTES);
  try {
    const { buffer } = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    aligned.add(buffer);
    return Buffer.from(buffer);
  } catch {
    // Each reserves gigabytes of addresses, which `ulimit -v` may refuse. Writes are then buffered.
    return Buffer.from(new SharedArrayBuffer(sizeBytes));
  }
}

export const isInAlignedMemory = (bytes: Uint8Array): boolean => aligned.has(bytes.buffer);
