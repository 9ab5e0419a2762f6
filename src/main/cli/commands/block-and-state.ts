import { type Command, Option } from "commander";
import { VerityError } from "../../../shared/errors.js";
import { plainVotesOf } from "../../../shared/ssz/attestation-data.js";
import { blockIdText, ID_HELP, requireBlock, requireState } from "../block-ids.js";
import { asAction, defineCommand } from "../define-command.js";
import {
  formatBlock,
  formatBytes,
  formatFields,
  formatVote,
  type Report,
} from "../format-report.js";
import { type DatabaseFlags, withDatabaseFlags, withReader } from "../open-database.js";
import { printJson, valueToJson, writeOutput } from "../write-output.js";

interface InspectFlags extends DatabaseFlags {
  readonly out?: string;
  readonly full?: boolean;
  readonly json?: boolean;
}

async function saveSsz(path: string, ssz: Uint8Array, summary: object): Promise<Report> {
  await writeOutput(path, ssz);
  return {
    json: { ...summary, out: path },
    text: `Wrote ${formatBytes(ssz.length)} to ${path}`,
    out: path,
  };
}

async function block(id: string, flags: InspectFlags): Promise<Report> {
  const found = await withReader(flags, (db) => requireBlock(db, id));
  const { slot, root, parentRoot, stateRoot, bodyRoot, proposerIndex } = found;
  const { canonical, body, proof, ssz } = found;
  const header = { slot, root, parentRoot, stateRoot, bodyRoot, proposerIndex };
  const votes = body ? plainVotesOf(body) : [];
  const json = {
    ...header,
    canonical,
    attestations: body?.attestations.length ?? null,
    votes,
    proofBytes: proof?.length ?? null,
  };
  if (flags.out !== undefined) {
    if (ssz) return saveSsz(flags.out, ssz, json);
    const message = `the block at slot ${slot} has no proof here, so there is no SignedBlock to write`;
    throw new VerityError("NOT_FOUND", message);
  }
  const text = formatFields({
    slot,
    root,
    parent: parentRoot,
    "state root": stateRoot,
    proposer: proposerIndex,
    canonical: canonical ? "yes" : "no",
    attestations: json.attestations ?? "body not held",
    proof: proof ? formatBytes(proof.length) : "not held",
  });
  return { json, text: [text, ...votes.map((vote) => formatVote(vote))].join("\n\n") };
}

async function state(id: string, flags: InspectFlags): Promise<Report | undefined> {
  const found = await withReader(flags, (db) => requireState(db, id));
  const { ssz, ...summary } = found;
  if (flags.full) {
    await printJson((newline) => valueToJson({ type: "State", ssz }, newline), flags.json);
    return undefined;
  }
  const json = { ...summary, sizeBytes: ssz.length };
  if (flags.out !== undefined) return saveSsz(flags.out, ssz, json);
  const text = formatFields({
    slot: found.slot,
    root: found.root,
    block: found.blockRoot,
    justified: formatBlock(found.justified),
    finalized: formatBlock(found.finalized),
    validators: found.validatorCount,
    size: formatBytes(ssz.length),
  });
  return { json, text };
}

export function addBlockAndState(program: Command): void {
  const commands = [
    { name: "block", type: "SignedBlock", run: block, example: "head" },
    { name: "state", type: "State", run: state, example: "finalized --out state.ssz" },
  ];
  for (const { name, type, run, example } of commands) {
    const command = defineCommand(program, {
      usage: name,
      summary: `show a ${name}, or save its SSZ`,
      example: `${name} --datadir ./data ${example}`,
    });
    withDatabaseFlags(command)
      .argument("<ID>", ID_HELP, blockIdText)
      .option("--out <FILE>", `write the SSZ ${type} to this file; - for standard output`)
      .action(asAction(run));
    if (name === "state")
      command.addOption(new Option("--full", "print every field, as JSON").conflicts("out"));
  }
}
