import type { BlockRef } from "../../bytes.js";
import { requireInteger, VerityError } from "../../errors.js";
import type { LmdbFile } from "./lmdb-file.js";
import { existingStorePath } from "./paths.js";
import { StoreWriter } from "./store-writer.js";
import { unpackChanges } from "./undo-record.js";

/** What a rewind discards. */
export interface Rewind {
  /** The cursor before it. */
  readonly from: BlockRef;
  /** The cursor after it: the last block whose writes are kept. */
  readonly to: BlockRef;
  /** How many blocks are undone. */
  readonly blocks: number;
  /** How many keys get an earlier value, or are deleted. */
  readonly keys: number;
}

/** How to rewind. */
export interface RewindOptions {
  /** Called before anything is discarded. If it throws, nothing is. */
  readonly confirm?: (rewind: Rewind) => unknown;
}

function planRewind(file: LmdbFile, name: string, target: number | BlockRef): Rewind {
  const slot = requireInteger("the slot", typeof target === "number" ? target : target.slot);
  const { cursor, undo } = file.summary();
  if (!cursor) throw new VerityError("NOT_FOUND", `module ${name} has not followed the chain yet`);
  const keys = new Set<string>();
  let to = cursor.block;
  let blocks = 0;
  while (to.slot > slot) {
    if (blocks === (undo?.count ?? 0)) {
      const reach = undo
        ? `its undo records reach back to slot ${to.slot}`
        : 'it has no undo records, which need reverts = "automatic"';
      const message = `module ${name} cannot go back to slot ${slot}: ${reach}. To start over, purge its store`;
      throw new VerityError("NOT_FOUND", message);
    }
    const { before, replaced } = file.undoRecord(++blocks);
    for (const key of unpackChanges(replaced).keys()) keys.add(key);
    to = before.block;
  }
  if (typeof target !== "number" && slot <= cursor.block.slot && to.root !== target.root) {
    const message = `module ${name} has not applied block ${target.root}, as it is on another branch; give a slot`;
    throw new VerityError("NOT_FOUND", message);
  }
  return { from: cursor.block, to, blocks, keys: keys.size };
}

/** Undoes the blocks after `target` in one commit. Refuses a store that is in use. */
export async function rewindStore(
  directory: string,
  name: string,
  target: number | BlockRef,
  { confirm }: RewindOptions,
): Promise<Rewind> {
  const writer = await StoreWriter.open(existingStorePath(directory, name));
  try {
    const rewind = planRewind(writer.file, name, target);
    if (rewind.blocks === 0) return rewind;
    await confirm?.(rewind);
    writer.file.undo(rewind.blocks);
    return rewind;
  } finally {
    await writer.close();
  }
}
