import type { Command } from "commander";
import { type CheckpointFlags, checkpointOf, withCheckpointFlags } from "../checkpoint-flags.js";
import { asAction, defineCommand } from "../define-command.js";
import { formatBlock, type Report } from "../format-report.js";
import { withInterrupt } from "../interrupt.js";
import {
  type DatabaseFlags,
  withDatadirFlag,
  withKeepProofsFlag,
  withWriter,
} from "../open-database.js";
import { statusJson } from "./status.js";

type InitFlags = DatabaseFlags & CheckpointFlags;

function init(flags: InitFlags): Promise<Report> {
  return withInterrupt((signal) =>
    withWriter(
      flags,
      async (db) => ({
        json: statusJson(db),
        text: `Created ${flags.datadir}, anchored at ${formatBlock(db.status().anchor)}`,
      }),
      { checkpoint: checkpointOf(flags), verifier: flags.verifier, signal, create: "always" },
    ),
  );
}

export function addInit(program: Command): void {
  const command = defineCommand(program, {
    usage: "init",
    summary: "create a database at genesis or at a checkpoint",
    example: "init --datadir ./data --genesis config.yaml",
  });
  withKeepProofsFlag(withDatadirFlag(command, "a new or empty directory")).requiredOption(
    "--genesis <FILE>",
    "the chain's config.yaml",
  );
  withCheckpointFlags(command, "start from").action(asAction(init));
}
