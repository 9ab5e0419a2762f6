import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { MIB } from "../../src/shared/constants.js";

declare const WebAssembly: {
  Memory: new (limits: {
    initial: number;
    maximum: number;
    shared: true;
  }) => { buffer: SharedArrayBuffer };
};

const BLOCKS_PER_SYNC = 32;
const DISK_PAGE_BYTES = 4096;
const WASM_PAGE_BYTES = 65_536;
const MEMORY_BYTES = 256 * MIB;

export const HAS_DIRECT_IO = constants.O_DIRECT !== undefined;

/**
 * The blocks in runs of whole disk pages, each at an aligned address, so that writing them takes
 * no copy. Once the memory is full, later runs take the place of earlier ones: a disk's speed
 * depends on their lengths alone.
 */
export function alignedRuns(blocks: Iterable<Uint8Array>): Uint8Array[] {
  const pages = MEMORY_BYTES / WASM_PAGE_BYTES;
  const { buffer } = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  const runs: Uint8Array[] = [];
  let offset = 0;
  const place = (group: Uint8Array[]): void => {
    const bytes = Buffer.concat(group.splice(0));
    const length = Math.ceil(bytes.length / DISK_PAGE_BYTES) * DISK_PAGE_BYTES;
    if (offset + length > MEMORY_BYTES) offset = 0;
    const run = new Uint8Array(buffer, offset, length);
    run.set(bytes);
    runs.push(run);
    offset += length;
  };
  const group: Uint8Array[] = [];
  for (const block of blocks) if (group.push(block) === BLOCKS_PER_SYNC) place(group);
  if (group.length > 0) place(group);
  return runs;
}

/** Each run is written while the fsync of the one before it is under way. */
export async function writePlainFile(
  path: string,
  runs: readonly Uint8Array[],
  direct: boolean,
): Promise<void> {
  const { O_WRONLY, O_CREAT, O_DIRECT } = constants;
  const file = await open(path, O_WRONLY | O_CREAT | (direct ? O_DIRECT : 0));
  try {
    let synced: Promise<void> | undefined;
    for (const run of runs) {
      const [{ bytesWritten }] = await Promise.all([file.write(run), synced]);
      if (bytesWritten !== run.length) throw new Error(`the disk is full at ${path}`);
      synced = file.datasync();
    }
    await synced;
  } finally {
    await file.close();
  }
}
