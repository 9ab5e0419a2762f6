import type { Command } from "commander";
import { asAction, defineCommand } from "../define-command.js";
import { formatBlock, printStderr, type Report } from "../format-report.js";
import {
  type DatabaseFlags,
  WITHOUT_CACHE,
  withDatabaseFlags,
  withReader,
} from "../open-database.js";
import { withProgressBar } from "../progress-bar.js";

const ROLLBACK_WARNING =
  "Restoring this copy rolls signing watermarks back. Before a validator signs from it, move the\n" +
  "newest ones in with `watermarks export` and `watermarks import`.";

async function backup(directory: string, flags: DatabaseFlags): Promise<Report> {
  const result = await withProgressBar((options) =>
    withReader(flags, (db) => db.backup(directory, options), { ...WITHOUT_CACHE, workers: 1 }),
  );
  printStderr(ROLLBACK_WARNING);
  const modules = result.modules.length > 0 ? `\nModule stores: ${result.modules.join(", ")}` : "";
  return {
    json: { ...result, directory },
    text: `Copied to ${directory}. Head: ${formatBlock(result.head)}${modules}`,
  };
}

export function addBackup(program: Command): void {
  const command = defineCommand(program, {
    usage: "backup <DIR>",
    summary: "copy the database and its module stores into a new datadir",
    example: "backup --datadir ./data ./copy",
  });
  withDatabaseFlags(command).addHelpText("after", `\n${ROLLBACK_WARNING}`).action(asAction(backup));
}
