import type { Command } from "commander";
import { type CheckpointResult, type Database, VerityError } from "../../../index.js";
import { formatRanges } from "../../../shared/display/names.js";
import { type CheckpointFlags, checkpointOf, withCheckpointFlags } from "../checkpoint-flags.js";
import { asAction, defineCommand } from "../define-command.js";
import { formatBlock, type Report, stderrLogger } from "../format-report.js";
import { withInterrupt } from "../interrupt.js";
import {
  type DatabaseFlags,
  withDatabaseFlags,
  withKeepProofsFlag,
  withWriter,
} from "../open-database.js";
import { statusJson } from "./status.js";

function describe(db: Database, { moved, slot, root }: CheckpointResult): string {
  const { head } = db.status();
  if (!moved)
    return `Nothing changed: the checkpoint at slot ${slot} is not ahead. Head: ${formatBlock(head)}`;
  const { blocks } = db.getHistory();
  const missing = blocks
    .map(({ toSlot }, at) => ({
      fromSlot: toSlot + 1,
      toSlot: (blocks[at + 1]?.fromSlot ?? slot) - 1,
    }))
    .filter(({ fromSlot, toSlot }) => fromSlot <= toSlot);
  const movedTo = `Moved to the checkpoint at ${formatBlock({ slot, root })}`;
  if (missing.length === 0) return movedTo;
  return `${movedTo}\nSlots ${formatRanges(missing)} are missing. \`follow\` backfills what its peers serve, and \`import\` takes a peer's \`export\`.`;
}

function checkpoint(flags: DatabaseFlags & CheckpointFlags): Promise<Report> {
  const source = checkpointOf(flags);
  if (!source)
    throw new VerityError("INVALID_ARGUMENT", "give --checkpoint-url or --checkpoint-state");
  const move = async (db: Database, signal: AbortSignal): Promise<Report> => {
    const result = await db.moveToCheckpoint(source, { signal });
    return { json: { moved: result.moved, ...statusJson(db) }, text: describe(db, result) };
  };
  const logger = { ...stderrLogger, info: stderrLogger.debug };
  return withInterrupt((signal) =>
    withWriter(flags, (db) => move(db, signal), { verifier: flags.verifier, logger }),
  );
}

export function addCheckpoint(program: Command): void {
  const command = defineCommand(program, {
    usage: "checkpoint",
    summary: "move a database to a newer checkpoint of its chain, and keep all that it holds",
    example: "checkpoint --datadir ./data --checkpoint-url http://127.0.0.1:5052",
  });
  withCheckpointFlags(withKeepProofsFlag(withDatabaseFlags(command)), "move to").action(
    asAction(checkpoint),
  );
}
