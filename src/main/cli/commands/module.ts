import type { Command } from "commander";
import { abortable } from "../../../shared/async.js";
import { type DatabaseFlags, withDatabaseFlags, writing } from "../database.js";
import { defineCommand, reporting } from "../define.js";
import { interruptible } from "../interrupt.js";
import { formatBlock, type Report } from "../output.js";
import { addModuleStoreCommands } from "./module-stores.js";

function runModule(manifest: string, flags: DatabaseFlags): Promise<Report> {
  return interruptible((signal) =>
    writing(flags, async ({ modules }) => {
      const started = await modules.load(manifest);
      await abortable(modules.caughtUp(), signal);
      const [status = started] = modules.list();
      return { json: status, text: `${status.name} is at ${formatBlock(status.cursor)}` };
    }),
  );
}

export function addModule(program: Command): void {
  const group = program
    .command("module")
    .description("run modules and look after their stores")
    .addHelpText("after", "\nExample:\n  verity-db module list --datadir ./data");
  const run = defineCommand(group, {
    usage: "run <MANIFEST>",
    summary: "catch a module up with the chain, and exit",
    example: "module run --datadir ./data examples/participation/module.toml",
  });
  withDatabaseFlags(run).action(reporting(runModule));
  addModuleStoreCommands(group);
}
