import { closeSync, fstatSync, readdirSync, readSync } from "node:fs";

const LMDB_MAGIC = Buffer.from(Uint32Array.of(0xbeefc0de).buffer);

function isStore(descriptor: number): boolean {
  const start = Buffer.alloc(32);
  try {
    if (fstatSync(descriptor).isFile()) readSync(descriptor, start, { position: 0 });
  } catch {
    // The listing's own descriptor has closed, and some files are open only for writing.
  }
  return start.includes(LMDB_MAGIC);
}

/** Closes inherited LMDB files, which would keep the disk space of a purged or compacted store. */
export function closeInheritedStores(): void {
  if (process.platform === "win32") return;
  for (const descriptor of readdirSync("/dev/fd").map(Number).filter(isStore))
    closeSync(descriptor);
}
