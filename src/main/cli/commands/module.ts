import type { Command } from "commander";
import { asAction, defineCommand } from "../define-command.js";
import { formatBlock, type Report } from "../format-report.js";
import { withInterrupt } from "../interrupt.js";
import { awaitModules } from "../load-modules.js";
import { type DatabaseFlags, withDatabaseFlags, withWriter } from "../open-database.js";
import { newModule } from "./module-new.js";
import { addModuleStoreCommands, adviseIfLocked } from "./module-stores.js";

const RUN_BESIDE_NODE =
  "To add a module to a running node, put it in the folder that the node was given as --module, and send the node SIGHUP";

function runModule(manifest: string, flags: DatabaseFlags): Promise<Report> {
  return withInterrupt((signal) =>
    withWriter(flags, async (db) => {
      const started = await db.modules.load(manifest);
      const [failure] = await awaitModules(db, signal);
      if (failure !== undefined) throw failure;
      const [status = started] = db.modules.list();
      return { json: status, text: `${status.name} is at ${formatBlock(status.cursor)}` };
    }).catch(adviseIfLocked(RUN_BESIDE_NODE)),
  );
}

export function addModule(program: Command): void {
  const group = program
    .command("module")
    .description("run modules and look after their stores")
    .addHelpText("after", "\nExample:\n  verity-db module list --datadir ./data");
  defineCommand(group, {
    usage: "new <NAME>",
    summary: "make a folder with a module that runs as it is",
    example: "module new my-indexer",
  }).action(asAction(newModule));
  const run = defineCommand(group, {
    usage: "run <MANIFEST>",
    summary: "catch a module up with the chain, and exit",
    example: "module run --datadir ./data examples/participation/module.toml",
  });
  withDatabaseFlags(run).action(asAction(runModule));
  addModuleStoreCommands(group);
}
