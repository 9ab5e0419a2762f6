// A power cut may lose any pages that were never synced, so damage past the synced position is cut
// off, and damage before it is corruption.
import { truncate } from "node:fs/promises";
import { join } from "node:path";
import { syncFile } from "../../../../shared/files/durable-writes.js";
import { checkManifest, type Manifest, readManifest } from "./manifest-check.js";
import { walkBatches } from "./wal-batches.js";
import {
  corruptFile,
  type LogPosition,
  listLogs,
  logName,
  manifestName,
  type TornTails,
} from "./wal-files.js";
import { readSyncedPosition } from "./wal-fsync.js";

/**
 * Throws if the synced part of a log or the manifest is damaged, and else says where to cut them.
 * Without a `SYNCED` file, everything but an incomplete last record counts as synced.
 */
export async function checkLogs(directory: string): Promise<TornTails | undefined> {
  // First, so that a running writer cannot have synced more than is then found.
  const synced = await readSyncedPosition(directory);
  const manifest = await checkManifest(directory);
  const log = manifest && (await findTornLog(directory, manifest, synced));
  const manifestBytes = manifest?.mustBeCut ? manifest.wholeBytes : undefined;
  return log || manifestBytes ? { log, manifestBytes } : undefined;
}

async function findTornLog(
  directory: string,
  manifest: Manifest,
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
    if (synced.log >= firstNeeded) throw corruptFile(pathOf(synced.log), "this log is missing");
  }
  let before: (LogPosition & { hasTail: boolean; next: bigint | undefined }) | undefined;
  /** Where the last whole batch ends, if what follows it must be cut. */
  let tail: LogPosition | undefined;
  for (const { number: log } of logs) {
    // The newest logs start after the last flushed sequence number, so a first page that does not is stale.
    const flushedSequence = log >= manifest.flushedBelow ? manifest.lastSequence : -1;
    const found = await walkBatches(pathOf(log), flushedSequence);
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
      throw corruptFile(pathOf(before.log), `it has lost commits that ${logName(log)} builds on`);
    }
    if (log === synced?.log && bytes < synced.bytes)
      throw corruptFile(
        pathOf(log),
        damage ?? `only ${bytes} of its ${synced.bytes} synced bytes are whole`,
      );
    if (damage && log < syncedBelow) throw corruptFile(pathOf(log), damage);
    if (first !== undefined) tail = undefined;
    if (found.mustBeCut) tail ??= { log, bytes };
    if (damage) return tail;
    // An empty log cannot show a gap, so the next log is compared with the previous one.
    if (first !== undefined || !before) before = { log, bytes, hasTail, next };
  }
  return tail;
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
