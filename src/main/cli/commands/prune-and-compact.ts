import type { Command } from "commander";
import type { Database } from "../../../index.js";
import { asAction, defineCommand } from "../define-command.js";
import { formatBytes, type Report } from "../format-report.js";
import { withInterrupt } from "../interrupt.js";
import {
  type DatabaseFlags,
  withDatabaseFlags,
  withKeepProofsFlag,
  withWriter,
} from "../open-database.js";

const SUMMARIES = {
  prune: "return the disk space of proofs that have expired, or shorten how long they are kept",
  compact: "compact every table",
} as const;

async function totalBytes(db: Database): Promise<number> {
  return Object.values(await db.tableSizes()).reduce((sum, bytes) => sum + bytes, 0);
}

async function reclaim(
  db: Database,
  job: keyof typeof SUMMARIES,
  { keepProofs }: DatabaseFlags,
): Promise<Report> {
  const bytesBefore = await totalBytes(db);
  await (job === "prune" ? db.prune({ keepProofs }) : db.compact());
  const bytesAfter = await totalBytes(db);
  const { servedFromSlot, keepProofs: kept } = db.status();
  const keeping =
    job === "prune" && keepProofs ? ` The datadir now keeps ${kept} slots of them.` : "";
  const sizes = `The tables took ${formatBytes(bytesBefore)} and now take ${formatBytes(bytesAfter)}`;
  return {
    json: { bytesBefore, bytesAfter, servedFromSlot },
    text: `${sizes}. Proofs are held from slot ${servedFromSlot}.${keeping}`,
  };
}

export function addPruneAndCompact(program: Command): void {
  for (const job of ["prune", "compact"] as const) {
    const example = `${job} --datadir ./data`;
    const command = defineCommand(program, { usage: job, summary: SUMMARIES[job], example });
    if (job === "prune") withKeepProofsFlag(command);
    // A compaction cannot be stopped, so the first Ctrl-C lets it finish.
    withDatabaseFlags(command).action(
      asAction((flags: DatabaseFlags) =>
        withInterrupt(() =>
          withWriter(flags, (db) => reclaim(db, job, flags), { keepProofs: undefined }),
        ),
      ),
    );
  }
}
