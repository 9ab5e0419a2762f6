import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ignoreCode } from "../../shared/errors.js";
import { writeAtomically } from "../../shared/files/durable-writes.js";
import { readFileLimited } from "../../shared/files/read-file.js";
import { MAX_BLOCK_BYTES } from "../../shared/tasks/slab-block-layout.js";

/** Where rejected blocks are saved. */
export interface RejectedBlockFiles {
  names(): Promise<string[]>;
  /** `undefined` if the file is gone. */
  read(name: string): Promise<Buffer | undefined>;
  write(name: string, bytes: Buffer): Promise<void>;
  remove(name: string): Promise<void>;
  /** `null` in memory. */
  pathOf(name: string): string | null;
}

export function filesOnDisk(datadir: string): RejectedBlockFiles {
  const folder = join(datadir, "rejected");
  // There is one writer, so a fixed name is safe, and crashes leave at most one draft behind.
  const draft = join(folder, ".draft");
  const pathOf = (name: string): string => join(folder, name);
  return {
    names: async () => (await readdir(folder).catch(ignoreCode("ENOENT"))) ?? [],
    read: (name) =>
      readFileLimited(pathOf(name), MAX_BLOCK_BYTES, "IO_ERROR").catch(ignoreCode("NOT_FOUND")),
    async write(name, bytes) {
      await mkdir(folder, { recursive: true });
      await writeAtomically(pathOf(name), { draft, write: () => writeFile(draft, bytes) });
    },
    remove: (name) => rm(pathOf(name), { force: true }),
    pathOf,
  };
}

export function filesInMemory(): RejectedBlockFiles {
  const files = new Map<string, Buffer>();
  return {
    names: async () => [...files.keys()],
    read: async (name) => files.get(name),
    write: async (name, bytes) => void files.set(name, bytes),
    remove: async (name) => void files.delete(name),
    pathOf: () => null,
  };
}
