import { mkdir, readdir, rm, rmdir } from "node:fs/promises";
import { join } from "node:path";
import {
  type BlockRef,
  type Database,
  type ExportOptions,
  type ExportResult,
  formatGenesis,
  type Root,
  type SlotRange,
} from "../../index.js";
import { ignore } from "../../shared/async/promises.js";
import { present, VerityError } from "../../shared/errors.js";
import { outputError, writeOutputFile } from "../../shared/files/write-output-file.js";

export interface FixtureResult extends ExportResult {
  /** The paths that were written. `checkpointState` is absent if the blocks start from genesis. */
  readonly files: {
    readonly genesis: string;
    readonly blocks: string;
    readonly checkpointState?: string;
  };
}

/** The last stored block below `slot` on the branch of `tip`, by default the head's. */
export async function ancestorBelow(
  db: Database,
  tip: Root | undefined,
  slot: number,
): Promise<BlockRef | undefined> {
  let block = await db.getHeader(tip ?? "head");
  while (block && block.slot >= slot && !block.canonical)
    block = await db.getHeader(block.parentRoot);
  return block && block.slot < slot ? block : (await db.getCanonicalBlocks(0, slot - 1)).at(-1);
}

/** The first block needs its parent's state. By default it is the lowest that has this, and a proof. */
async function startOf(
  db: Database,
  { from: given, to = db.status().head.slot, tip }: ExportOptions,
): Promise<{ from: number; parent: BlockRef }> {
  const { proofs, states } = db.getHistory();
  const startAt = (runs: readonly SlotRange[]): number =>
    runs.findLast(({ fromSlot }) => fromSlot <= to)?.fromSlot ?? 0;
  const from = Math.max(1, given ?? Math.max(startAt(proofs), startAt(states) + 1));
  const parent = await ancestorBelow(db, tip, from);
  const hasState = states.some(({ fromSlot, toSlot }) => fromSlot < from && from <= toSlot + 1);
  // The runs say nothing of side branches, whose blocks `ancestorBelow` finds by their headers.
  if (parent && (hasState || ("parentRoot" in parent && (await db.getState(parent.root)))))
    return { from, parent };
  const above = states.find(({ fromSlot }) => fromSlot >= from)?.fromSlot ?? from;
  const message = `a fixture needs the state before slot ${from}, and the next that is stored is that of the checkpoint at slot ${above}. Start after it, or import the blocks before it`;
  throw new VerityError("RESOURCE_UNAVAILABLE", message, { slot: from });
}

/** Writes a folder from which `init` and `import` make the same branch again, or else nothing. */
export async function exportFixture(
  db: Database,
  folder: string,
  options: ExportOptions,
): Promise<FixtureResult> {
  const { from, parent } = await startOf(db, options);
  const files = {
    genesis: join(folder, "config.yaml"),
    blocks: join(folder, "ranges", "blocks.ssz_snappy"),
    checkpointState: parent.slot > 0 ? join(folder, "checkpoint-state.ssz") : undefined,
  };
  const made = await mkdir(folder, { recursive: true }).catch((error: unknown) => {
    throw outputError(folder, error);
  });
  if ((await readdir(folder)).length > 0)
    throw new VerityError("INVALID_ARGUMENT", `${folder} is not empty`);
  try {
    await mkdir(join(folder, "ranges"));
    await writeOutputFile(files.genesis, formatGenesis(db.getGenesis()));
    if (files.checkpointState)
      await writeOutputFile(
        files.checkpointState,
        present(await db.getState(parent.root), "a state").ssz,
      );
    const result = await db.exportBlocks((chunks) => writeOutputFile(files.blocks, chunks), {
      ...options,
      from,
    });
    if (result.blocks > 0) return { ...result, files };
    throw new VerityError(
      "NOT_FOUND",
      `slots ${result.from} to ${result.to} have no block for a fixture`,
    );
  } catch (error) {
    for (const path of [join(folder, "ranges"), files.genesis, files.checkpointState ?? []].flat())
      await rm(path, { recursive: true, force: true });
    if (made) await rmdir(folder).catch(ignore);
    throw error;
  }
}
