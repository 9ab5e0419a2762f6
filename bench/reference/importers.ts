import { setImmediate } from "node:timers/promises";
import type { Backend } from "../../src/main/engine/backend/backend.js";
import {
  DEFAULT_ROCKSDB_TUNING,
  type RocksDbTuning,
} from "../../src/main/engine/backend/rocksdb/options.js";
import { RocksDbBackend } from "../../src/main/engine/backend/rocksdb/rocksdb-backend.js";
import { FAMILIES } from "../../src/main/engine/store/schema.js";
import { toHex } from "../../src/shared/bytes.js";
import type { RowGroup, RowMaker } from "./rows.js";

type Sink = Pick<Backend, "write" | "sync">;

export async function withRocksDb<T>(
  folder: string,
  tuning: Partial<RocksDbTuning>,
  use: (backend: Backend) => Promise<T>,
): Promise<T> {
  const backend = await RocksDbBackend.open(folder, FAMILIES, "create", {
    ...DEFAULT_ROCKSDB_TUNING,
    ...tuning,
  });
  return use(backend).finally(() => backend.close());
}

export function* groupsOf(
  maker: RowMaker,
  blocks: Iterable<Buffer>,
  blocksPerGroup: number,
): Generator<RowGroup> {
  let count = 0;
  for (const ssz of blocks) {
    maker.addBlock(ssz);
    if (++count % blocksPerGroup === 0) yield maker.takeGroup();
  }
  if (count % blocksPerGroup !== 0) yield maker.takeGroup();
}

async function commit(sink: Sink, { operations, owesSync }: RowGroup): Promise<void> {
  await sink.write(operations);
  if (owesSync) await sink.sync();
}

/** Each group is committed before the next is made. */
export async function writeInTurn(sink: Sink, groups: Iterable<RowGroup>): Promise<void> {
  for (const group of groups) await commit(sink, group);
  await sink.sync();
}

/** Each group is made while the last is written, and written while the fsync before it runs. */
export async function writeOverlapped(sink: Sink, groups: Iterable<RowGroup>): Promise<void> {
  let written: Promise<void> | undefined;
  let synced: Promise<void> | undefined;
  for (const { operations, owesSync } of groups) {
    await written;
    written = sink.write(operations).then(async () => {
      if (!owesSync) return;
      await synced;
      synced = sink.sync();
    });
    // Lets the write, and the fsync before it, get under way before this thread is busy again.
    await setImmediate();
  }
  await written;
  await Promise.all([synced, sink.sync()]);
}

export function outcomeOf({ chain: { head } }: RowMaker): string {
  return `${head.root} ${toHex(head.state.hashTreeRoot())}`;
}
