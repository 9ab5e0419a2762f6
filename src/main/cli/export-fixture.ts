import { mkdir, readdir, rm, rmdir } from "node:fs/promises";
import { join } from "node:path";
import {
  type BlockRef,
  type Database,
  type ExportOptions,
  type ExportResult,
  formatGenesis,
  type Root,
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

/** Writes a folder from which `init` and `import` make the same branch again, or else nothing. */
export async function exportFixture(
  db: Database,
  folder: string,
  options: ExportOptions,
): Promise<FixtureResult> {
  const { anchor, servedFromSlot } = db.status();
  // The first block needs its parent's state, and there is none before the anchor's.
  const from = Math.max(options.from ?? servedFromSlot, anchor.slot + 1);
  const parent = present(await ancestorBelow(db, options.tip, from), "the anchor");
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
