// RocksDB reads a manifest that has lost its last entries without complaint, as an older database.
// That loses nothing only while the logs that those entries replaced still exist.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { readVarint } from "../../../../shared/wire/varint.js";
import { changedError } from "./reader-directory-copy.js";
import { corruptFile, listLogs, manifestName, manifestStamp } from "./wal-files.js";
import { type RecordsFound, walkRecords } from "./wal-records.js";

/** The fields that an entry of the manifest starts with, each one varint. From RocksDB's `VersionEdit`. */
const TAGS = {
  logNumber: 2,
  nextFile: 3,
  lastSequence: 4,
  prevLogNumber: 9,
  minLogToKeep: 10,
  maxFamily: 203,
};
const SECTOR_BYTES = 512;

export interface Manifest extends RecordsFound {
  readonly path: string;
  /** Its own file number. */
  readonly number: number;
  /** Older logs are never replayed. */
  readonly firstNeeded: number;
  /** A family has flushed all logs below this, and RocksDB syncs them before it does. */
  readonly flushedBelow: number;
  /** The number that the next new file would get. */
  readonly nextFile: number;
  /** The highest sequence number that has been flushed to a table. */
  readonly lastSequence: number;
}

/** Nothing if there is no manifest to read, which RocksDB then reports. */
export async function readManifest(directory: string): Promise<Manifest | undefined> {
  const name = await manifestName(directory);
  if (!/^MANIFEST-\d+$/.test(name)) return undefined;
  const path = join(directory, name);
  const highest = new Map(Object.values(TAGS).map((tag) => [tag, 0]));
  const highestOf = (tag: number): number => highest.get(tag) ?? 0;
  const found = await walkRecords(path, (entry) => {
    for (let tag = readVarint(entry, 0); tag && highest.has(Number(tag.value)); ) {
      const field = readVarint(entry, tag.end);
      if (!field) break;
      const kind = Number(tag.value);
      highest.set(kind, Math.max(highestOf(kind), Number(field.value)));
      tag = readVarint(entry, field.end);
    }
    return undefined;
  });
  if (!found) return undefined;
  return {
    ...found,
    path,
    number: Number(name.split("-")[1]),
    firstNeeded: highestOf(TAGS.minLogToKeep),
    flushedBelow: highestOf(TAGS.logNumber),
    nextFile: highestOf(TAGS.nextFile),
    lastSequence: highestOf(TAGS.lastSequence),
  };
}

/** Whether the data appended at `from` ends in zeros in any sector, a sign of an unwritten one. */
function hasUnwrittenSector(file: Buffer, from: number): boolean {
  for (let at = from, end = from; at < file.length; at = end) {
    end = Math.min(file.length, (Math.floor(at / SECTOR_BYTES) + 1) * SECTOR_BYTES);
    if (file.subarray(Math.max(at, end - 16), end).every((byte) => byte === 0)) return true;
  }
  return false;
}

async function findFault(directory: string, manifest: Manifest): Promise<string | undefined> {
  const { path, number, firstNeeded, nextFile, wholeBytes, hasTail, damage } = manifest;
  if (damage && !hasUnwrittenSector(await readFile(path), wholeBytes)) return damage;
  // The last of a new manifest's first entries counts the manifest itself. RocksDB syncs them all
  // before CURRENT names the file.
  if (nextFile <= number)
    return damage ?? `it ends at byte ${wholeBytes}, inside its first entries`;

  // A log is deleted only after its manifest entry is synced, so nothing is lost if the oldest is
  // here. Until the first flush, the oldest is the log numbered just below the manifest.
  const [oldest] = (await listLogs(directory)).filter((log) => log.number >= firstNeeded);
  if (oldest && oldest.number <= Math.max(firstNeeded, number)) return undefined;
  // The logs of a closed database are empty, and may all have been deleted.
  if (!oldest && !hasTail) return undefined;
  const lost = `it needs logs that are gone, so they or its entries after byte ${wholeBytes} are lost`;
  return damage ?? lost;
}

/** Throws unless the manifest is whole, or all that it lacks can be replayed from the logs. */
export async function checkManifest(directory: string): Promise<Manifest | undefined> {
  const readStamp = (): Promise<string> => manifestStamp(directory).catch(() => "");
  const stamp = await readStamp();
  const manifest = await readManifest(directory);
  const fault = manifest && (await findFault(directory, manifest));
  if (!manifest || !fault) return manifest;
  throw stamp === (await readStamp()) ? corruptFile(manifest.path, fault) : changedError(directory);
}
