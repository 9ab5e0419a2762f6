import { copyInto, type Root, readRoot } from "../../../../shared/bytes.js";
import { hasCode, messageOf } from "../../../../shared/errors.js";
import { HEADER } from "../../../../shared/ssz/block-bytes.js";
import { splitDiff } from "../../../../shared/ssz/state-bytes.js";
import type {
  HashStateTask,
  SinceSnapshot,
  TaskResult,
} from "../../../../shared/tasks/messages.js";
import type { BlockNode } from "../../fork-choice/block-tree.js";
import type { Priority } from "../../pool/priority-semaphore.js";
import { tables } from "../../store/schema.js";
import { corruption, type TableReader } from "../../store/tables.js";
import { nearestSnapshot } from "../state-snapshots.js";
import { readHeaderRow } from "./block-rows.js";
import type { SharedReadDeps } from "./shared-proofs.js";

function sinceSnapshot(
  base: BlockNode,
  node: BlockNode,
  header: Buffer,
  diff: Buffer,
): SinceSnapshot {
  if (readRoot(splitDiff(diff).baseBlockRoot, 0) !== readRoot(header, HEADER.parentRoot))
    throw corruption(tables.diffs, node.root, "its base is not the block's parent");
  const lineage = node.ancestorsAbove(base.slot - 1).reverse();
  return {
    header,
    diff,
    slots: new Uint32Array(lineage.map(({ slot }) => slot)),
    roots: lineage.map(({ root }) => root.slice(2)).join(""),
  };
}

/** Fetches the rows of a stored state, and checks the root of what `hash` makes of them. */
export async function rebuildState<Result extends { readonly root: Root }>(
  reader: TableReader,
  node: BlockNode,
  hash: (task: HashStateTask) => Result | Promise<Result>,
): Promise<Result> {
  const [header, { base, snapshot }, diff] = await Promise.all([
    readHeaderRow(reader, node.root),
    nearestSnapshot(reader, node),
    node.parent && reader.require(tables.diffs, node.root),
  ]);
  const since = diff && base !== node ? sinceSnapshot(base, node, header, diff) : undefined;
  let state: Result;
  try {
    state = await hash({ snapshot, since });
  } catch (error) {
    throw hasCode(error, "DECODE_ERROR")
      ? corruption(tables.snapshots, base.root, messageOf(error))
      : error;
  }
  const expected = readRoot(header, HEADER.stateRoot);
  if (state.root === expected) return state;
  const problem = `the state's root is ${state.root}, but the header says ${expected}`;
  if (!since) throw corruption(tables.snapshots, base.root, problem);
  throw corruption(
    tables.diffs,
    node.root,
    `on top of ${tables.snapshots.name}[${base.root}], ${problem}`,
  );
}

/** Runs a task of `rebuildState` in a worker. Its snapshot crosses in shared memory that is used again. */
export function hashInWorker<Kind extends "hashState" | "rootOfState">(
  { pool, buffers }: SharedReadDeps,
  kind: Kind,
  task: HashStateTask,
  priority: Priority,
): Promise<TaskResult<Kind>> {
  const buffer = buffers.take(task.snapshot.length);
  const snapshot = buffer.bytes.subarray(0, task.snapshot.length);
  copyInto(snapshot, 0, task.snapshot);
  return pool.run<Kind>(kind, { ...task, snapshot }, priority).finally(() => buffer.release());
}
