// Reaches into the batches of rocksdb-native, which is pinned exactly for that reason. Its own calls
// bind a batch to one family, and have native code call back into JavaScript for each row's type.
import type { NativeOperation, WriteBatch } from "rocksdb-native";
import type { Operation } from "../backend.js";
import type { RocksDB } from "./options.js";

const NATIVE_TYPES = { put: 1, delete: 2, deleteRange: 3 } as const;

function nativeOperation(operation: Operation, session: RocksDB): NativeOperation {
  const columnFamily = session._columnFamily._handle;
  switch (operation.type) {
    case "put":
      return { type: NATIVE_TYPES.put, columnFamily, key: operation.key, value: operation.value };
    case "delete":
      return { type: NATIVE_TYPES.delete, columnFamily, key: operation.key };
    case "deleteRange": {
      const { from: start, to: end } = operation;
      return { type: NATIVE_TYPES.deleteRange, columnFamily, start, end };
    }
  }
}

/** One batch over all families. The caller flushes it, and then destroys it. */
export function writeBatchOf(
  db: RocksDB,
  operations: readonly Operation[],
  sessionOf: (family: string) => RocksDB,
): WriteBatch {
  const rows = operations.map((operation) =>
    nativeOperation(operation, sessionOf(operation.family)),
  );
  const batch = db.write({ capacity: rows.length });
  batch._operations = rows;
  // A batch that the binding uses again keeps its earlier capacity.
  batch._resize();
  return batch;
}
