// A power cut may lose any pages that were never synced, so damage past the synced position is cut
// off, and damage before it is corruption.
import { readFile, truncate } from "node:fs/promises";
import { join } from "node:path";
import { ignoreCode, VerityError } from "../../../shared/errors.js";
import { syncFile } from "../../../shared/fsync.js";
import { readVarint } from "../../../shared/wire/varint.js";
import { type LogPosition, listLogs, logName, manifestName, type TornTails } from "./wal-files.js";
import { readSyncedPosition } from "./wal-fsync.js";
import { type RecordsFound, walkRecords } from "./wal-records.js";

/** The fields that an entry of the manifest starts with, each one varint. From RocksDB's `VersionEdit`. */
const TAGS = { logNumber: 2, nextFile: 3, prevLogNumber: 9, minLogToKeep: 10, maxFamily: 203 };
/** A batch starts with its first sequence number and its count of operations. */
const BATCH_HEADER_BYTES = 12;
const SECTOR_BYTES = 512;

interface ManifestFacts {
  /** Older logs are never replayed. */
  firstNeeded: number;
  /** A family has flushed all logs below this, and RocksDB syncs them before it does. */
  flushedBelow: number;
  /** Where its last append was torn. */
  tornAt?: number;
}

const corruption = (path: string, problem: string): VerityError =>
  new VerityError("DATABASE_CORRUPT", `${path}: ${problem}`);

/** A running writer may have deleted the file; if it was needed, RocksDB's open fails. */
const walkIfPresent = (
  ...args: Parameters<typeof walkRecords>
): Promise<RecordsFound | undefined> => walkRecords(...args).catch(ignoreCode("ENOENT"));

/** Nothing if there is no manifest to read, which RocksDB then reports. */
async function readManifest(directory: string): Promise<ManifestFacts | undefined> {
  const name = await manifestName(directory);
  if (!/^MANIFEST-\d+$/.test(name)) return undefined;
  const facts = { firstNeeded: 0, flushedBelow: 0 };
  const found = await walkIfPresent(join(directory, name), (entry) => {
    for (let tag = readVarint(entry, 0); tag && Object.values(TAGS).includes(Number(tag.value)); ) {
      const field = readVarint(entry, tag.end);
      if (!field) return;
      const [kind, value] = [Number(tag.value), Number(field.value)];
      if (kind === TAGS.minLogToKeep) facts.firstNeeded = Math.max(facts.firstNeeded, value);
      if (kind === TAGS.logNumber) facts.flushedBelow = Math.max(facts.flushedBelow, value);
      tag = readVarint(entry, field.end);
    }
  });
  if (!found?.damage) return found && facts;
  // A log is deleted only after its manifest entry is synced, so nothing is lost if the oldest is
  // here. Until the first flush, the oldest is the log numbered just below the manifest.
  const upTo = Math.max(facts.firstNeeded, Number(name.split("-")[1]));
  const hasLogs = (await listLogs(directory)).some(
    ({ number }) => number >= facts.firstNeeded && number <= upTo,
  );
  if (hasLogs && hasUnwrittenSector(await readFile(join(directory, name)), found.wholeBytes))
    return { ...facts, tornAt: found.wholeBytes };
  throw corruption(join(directory, name), found.damage);
}

/** Whether the data appended at `from` ends in zeros in any sector, a sign of an unwritten one. */
function hasUnwrittenSector(file: Buffer, from: number): boolean {
  for (let at = from, end = from; at < file.length; at = end) {
    end = Math.min(file.length, (Math.floor(at / SECTOR_BYTES) + 1) * SECTOR_BYTES);
    if (file.subarray(Math.max(at, end - 16), end).every((byte) => byte === 0)) return true;
  }
  return false;
}

async function walkLog(
  path: string,
): Promise<(RecordsFound & { first?: bigint; next?: bigint }) | undefined> {
  const sequences: { first?: bigint; next?: bigint } = {};
  const found = await walkIfPresent(path, (batch) => {
    if (batch.length < BATCH_HEADER_BYTES) return;
    sequences.first ??= batch.readBigUInt64LE(0);
    sequences.next = batch.readBigUInt64LE(0) + BigInt(batch.readUInt32LE(8));
  });
  return found && { ...found, ...sequences };
}

/**
 * Throws if the synced part of a log or the manifest is damaged, and else says where to cut them.
 * Without a `SYNCED` file, everything but an incomplete last record counts as synced.
 */
export async function checkLogs(directory: string): Promise<TornTails | undefined> {
  // First, so that a running writer cannot have synced more than is then found.
  const synced = await readSyncedPosition(directory);
  const manifest = await readManifest(directory);
  const log = manifest && (await findTornLog(directory, manifest, synced));
  return log || manifest?.tornAt ? { log, manifestBytes: manifest?.tornAt } : undefined;
}

async function findTornLog(
  directory: string,
  manifest: ManifestFacts,
  synced: LogPosition | undefined,
): Promise<LogPosition | undefined> {
  const logs = (await listLogs(directory)).filter(({ number }) => number >= manifest.firstNeeded);
  const pathOf = (log: number): string => join(directory, logName(log));
  const syncedBelow = synced
    ? Math.max(synced.log, manifest.flushedBelow)
    : Number.POSITIVE_INFINITY;

  if (synced?.bytes && !logs.some(({ number }) => number === synced.log)) {
    // A writer deletes a log only after the manifest has said that it may.
    const { firstNeeded = Number.POSITIVE_INFINITY } = (await readManifest(directory)) ?? {};
    if (synced.log >= firstNeeded) throw corruption(pathOf(synced.log), "this log is missing");
  }
  let before: (LogPosition & { hasTail: boolean; next: bigint | undefined }) | undefined;
  for (const { number: log } of logs) {
    const found = await walkLog(pathOf(log));
    if (!found) {
      before = undefined;
      continue;
    }
    const { wholeBytes: bytes, hasTail, damage, first, next = before?.next } = found;
    // No log follows an empty one, so an empty unsynced log with a successor has lost its records.
    const isWhole = before && !before.hasTail && before.log < syncedBelow;
    const follows = before?.next === undefined ? isWhole : first === before.next;
    if (before && first !== undefined && !follows) {
      if (before.log >= syncedBelow) return before;
      throw corruption(pathOf(before.log), `it has lost commits that ${logName(log)} builds on`);
    }
    if (log === synced?.log && bytes < synced.bytes)
      throw corruption(
        pathOf(log),
        damage ?? `only ${bytes} of its ${synced.bytes} synced bytes are whole`,
      );
    if (damage && log < syncedBelow) throw corruption(pathOf(log), damage);
    if (damage) return { log, bytes };
    // An empty log cannot show a gap, so the next log is compared with the previous one.
    if (first !== undefined || !before) before = { log, bytes, hasTail, next };
  }
  return undefined;
}

/** Only for the writer. The newest log goes first, so that a crash meanwhile leaves no gap. */
export async function cutLogs(
  directory: string,
  { log: cut, manifestBytes }: TornTails,
): Promise<void> {
  const shorten = (name: string, bytes: number): Promise<void> =>
    truncate(join(directory, name), bytes).then(() => syncFile(join(directory, name)));
  if (manifestBytes) await shorten(await manifestName(directory), manifestBytes);
  for (const { name, number } of (await listLogs(directory)).toReversed())
    if (cut && number >= cut.log) await shorten(name, number === cut.log ? cut.bytes : 0);
}
