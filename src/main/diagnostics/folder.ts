import { mkdir, readdir, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ignoreCode } from "../../shared/errors.js";
import { writeAtomically } from "../../shared/files/durable-writes.js";
import { readFileLimited } from "../../shared/files/read-file.js";

/** Files beside the chain, or their stand-in for a database in memory. */
export interface Folder {
  names(): Promise<string[]>;
  /** `undefined` if the file is gone. */
  read(name: string): Promise<Buffer | undefined>;
  /** A reader in another process sees the old file or the new one. */
  write(name: string, bytes: Buffer): Promise<void>;
  remove(name: string): Promise<void>;
  sizeOf(name: string): Promise<number>;
  /** `null` in memory. */
  pathOf(name: string): string | null;
}

function folderOnDisk(folder: string, maxFileBytes: number): Folder {
  // There is one writer, so a fixed name is safe, and crashes leave at most one draft behind.
  const draft = join(folder, ".draft");
  const pathOf = (name: string): string => join(folder, name);
  return {
    names: async () => (await readdir(folder).catch(ignoreCode("ENOENT"))) ?? [],
    read: (name) =>
      readFileLimited(pathOf(name), maxFileBytes, "IO_ERROR").catch(ignoreCode("NOT_FOUND")),
    async write(name, bytes) {
      await mkdir(folder, { recursive: true });
      await writeAtomically(pathOf(name), { draft, write: () => writeFile(draft, bytes) });
    },
    remove: (name) => rm(pathOf(name), { force: true }),
    sizeOf: async (name) => (await stat(pathOf(name)).catch(ignoreCode("ENOENT")))?.size ?? 0,
    pathOf,
  };
}

function folderInMemory(): Folder {
  const files = new Map<string, Buffer>();
  return {
    names: async () => [...files.keys()],
    read: async (name) => files.get(name),
    write: async (name, bytes) => void files.set(name, bytes),
    remove: async (name) => void files.delete(name),
    sizeOf: async (name) => files.get(name)?.length ?? 0,
    pathOf: () => null,
  };
}

export function folderOf(datadir: string | undefined, name: string, maxFileBytes: number): Folder {
  return datadir ? folderOnDisk(join(datadir, name), maxFileBytes) : folderInMemory();
}
