import { type Command, Option } from "commander";
import type { OpenOptions } from "../../../index.js";
import { VerityError } from "../../../shared/errors.js";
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

interface InitFlags extends DatabaseFlags {
  readonly checkpointState?: string;
  readonly checkpointBlock?: string;
  readonly checkpointUrl?: readonly string[];
  readonly verifier: string;
}

/** Gives the field `checkpointUrl`. A comma that no URL follows may be part of a password. */
export function checkpointUrlOption(): Option {
  return new Option(
    "--checkpoint-sync-url, --checkpoint-url <URL>",
    "start from this node's finalized state; repeat it, or use commas, for others to fall back on",
  ).argParser((value: string, earlier: readonly string[] = []) => [
    ...earlier,
    ...value.split(/,\s*(?=https?:\/\/)/i),
  ]);
}

function checkpointOf({
  checkpointState: state,
  checkpointBlock: block,
  checkpointUrl: url,
}: InitFlags): OpenOptions["checkpoint"] {
  if (url !== undefined) return { url };
  if (state !== undefined) return { state, block };
  if (block !== undefined)
    throw new VerityError("INVALID_ARGUMENT", "--checkpoint-block needs --checkpoint-state");
  return undefined;
}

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
  withKeepProofsFlag(withDatadirFlag(command, "a new or empty directory"))
    .requiredOption("--genesis <FILE>", "the chain's config.yaml")
    .option("--checkpoint-state <FILE>", "start from this SSZ State")
    .option("--checkpoint-block <FILE>", "that state's SSZ SignedBlock, if you have it")
    .addOption(checkpointUrlOption().conflicts(["checkpointState", "checkpointBlock"]))
    .option("--verifier <MODULE>", "check the checkpoint block's proof with this module", "none")
    .action(asAction(init));
}
