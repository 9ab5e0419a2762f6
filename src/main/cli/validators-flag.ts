import type { Command } from "commander";
import { type Database, readValidatorNodes, type ValidatorNodes } from "../../index.js";
import { nodeNamesByIndex } from "../../shared/validator-names.js";

export interface ValidatorsFlags {
  readonly validators?: string;
}

export function withValidatorsFlag(command: Command): Command {
  return command.option(
    "--validators <FILE>",
    "name the nodes by lean-quickstart's validators.yaml or annotated_validators.yaml",
  );
}

export async function readNodes({
  validators,
}: ValidatorsFlags): Promise<ValidatorNodes | undefined> {
  return validators === undefined ? undefined : readValidatorNodes(validators);
}

/** Refuses the file of another network at the start, and not at each request. */
export function checkNodes({ validatorCount }: Database, nodes: ValidatorNodes = {}): void {
  nodeNamesByIndex(nodes, validatorCount);
}
