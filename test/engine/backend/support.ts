import { onTestFinished } from "vitest";
import type {
  Backend,
  ByteReader,
  FamilySpec,
  KeyRange,
} from "../../../src/main/engine/backend/backend.js";
import {
  DEFAULT_ROCKSDB_TUNING,
  type OpenMode,
} from "../../../src/main/engine/backend/rocksdb/options.js";
import { RocksDbBackend } from "../../../src/main/engine/backend/rocksdb/rocksdb-backend.js";
import { segmentFolder } from "../../../src/main/engine/backend/value-log/segment-files.js";
import { ValueLog } from "../../../src/main/engine/backend/value-log/value-log.js";

export const FAMILIES: FamilySpec[] = [
  { name: "a", workload: "small" },
  { name: "b", workload: "bulk" },
];
export const MEMTABLE_BYTES = 256 * 1024;

export const hex = (digits: string) => Buffer.from(digits, "hex");

export const put = (family: string, key: string, value: string) =>
  ({ type: "put", family, key: hex(key), value: hex(value) }) as const;

export async function openRocksDb(
  folder: string,
  mode: OpenMode,
  families: readonly FamilySpec[] = FAMILIES,
  logBytes = DEFAULT_ROCKSDB_TUNING.logBytes,
): Promise<Backend> {
  const backend = await RocksDbBackend.open(folder, families, mode, {
    ...DEFAULT_ROCKSDB_TUNING,
    smallMemtableBytes: MEMTABLE_BYTES,
    logBytes,
  });
  onTestFinished(() => backend.close());
  return backend;
}

export async function rowsOf(reader: ByteReader, family: string, range?: KeyRange) {
  const rows: [key: string, value: string][] = [];
  for await (const page of reader.scan(family, range))
    for (const { key, value } of page) rows.push([key.toString("hex"), value.toString("hex")]);
  return rows;
}

export async function openValueLog(inner: Backend, folder: string, segmentBytes: number) {
  const files = segmentFolder(folder, true);
  const log = await ValueLog.open(inner, { family: "b", files, segmentBytes });
  onTestFinished(() => log.close());
  await log.checkSegments();
  await log.recover();
  return { log, files };
}
