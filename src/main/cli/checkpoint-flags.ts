import { type Command, Option } from "commander";
import { type OpenOptions, VerityError } from "../../index.js";

export interface CheckpointFlags {
  readonly checkpointState?: string;
  readonly checkpointBlock?: string;
  readonly checkpointUrl?: readonly string[];
  readonly verifier: string;
}

/** Gives the field `checkpointUrl`. A comma that no URL follows may be part of a password. */
export function checkpointUrlOption(help: string): Option {
  return new Option(
    "--checkpoint-sync-url, --checkpoint-url <URL>",
    `${help}; repeat it, or use commas, for others to fall back on`,
  ).argParser((value: string, earlier: readonly string[] = []) => [
    ...earlier,
    ...value.split(/,\s*(?=https?:\/\/)/i),
  ]);
}

export function checkpointOf({
  checkpointState: state,
  checkpointBlock: block,
  checkpointUrl: url,
}: CheckpointFlags): OpenOptions["checkpoint"] {
  if (url !== undefined) return { url };
  if (state !== undefined) return { state, block };
  if (block !== undefined)
    throw new VerityError("INVALID_ARGUMENT", "--checkpoint-block needs --checkpoint-state");
  return undefined;
}

export function withCheckpointFlags(command: Command, verb: string): Command {
  const url = checkpointUrlOption(`${verb} this node's finalized state`);
  return command
    .option("--checkpoint-state <FILE>", `${verb} this SSZ State`)
    .option("--checkpoint-block <FILE>", "that state's SSZ SignedBlock, if you have it")
    .addOption(url.conflicts(["checkpointState", "checkpointBlock"]))
    .option("--verifier <MODULE>", "check the checkpoint block's proof with this module", "none");
}
