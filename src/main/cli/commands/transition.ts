import type { Command } from "commander";
import {
  identifyBlock,
  type SkipRule,
  type TracedVote,
  type TransitionTrace,
  traceTransition,
} from "../../../index.js";
import { VerityError } from "../../../shared/errors.js";
import { ID_HELP } from "../block-ids.js";
import { asAction, defineCommand } from "../define-command.js";
import { formatBlock, formatFields, formatVote, type Report } from "../format-report.js";
import { type DatabaseFlags, withOptionalDatabaseFlags } from "../open-database.js";
import { readBlockInput, readStateInput } from "../ssz-inputs.js";
import { writeOutput } from "../write-output.js";

interface TransitionFlags extends Partial<DatabaseFlags> {
  readonly pre?: string;
  readonly block: string;
  readonly out?: string;
}

const RULES: Readonly<Record<SkipRule, string>> = {
  SOURCE_NOT_JUSTIFIED: "its source is not justified",
  TARGET_ALREADY_JUSTIFIED: "its target is already justified",
  SOURCE_NOT_ON_CHAIN: "its source is not on this chain",
  TARGET_NOT_ON_CHAIN: "its target is not on this chain",
  HEAD_NOT_ON_CHAIN: "its head is not on this chain",
  TARGET_NOT_AFTER_SOURCE: "its target is not after its source",
  TARGET_NOT_JUSTIFIABLE: "its target is not justifiable at its distance from the finalized slot",
};

const NOT_THE_PARENT = ["PARENT_ROOT_MISMATCH", "BLOCK_SLOT_NOT_IN_FUTURE"];

function describeOutcome(vote: TracedVote, votesNeeded: number): string {
  const { outcome, rule, source, target, targetVotes } = vote;
  if (rule) return `skipped: ${RULES[rule]} (${rule})`;
  if (outcome === "unprocessed") return "not processed, as the transition failed";
  if (outcome === "counted")
    return `counted: target ${target.slot} has ${targetVotes} of the ${votesNeeded} votes needed`;
  const justified = `justified slot ${target.slot} with ${targetVotes} votes`;
  return outcome === "finalized" ? `${justified}, and finalized slot ${source.slot}` : justified;
}

function formatTrace(trace: TransitionTrace, out: string | undefined): string {
  const { block, pre, post, attestations, votesNeeded, error } = trace;
  const change = (
    name: "justified" | "finalized",
    { [name]: after }: NonNullable<typeof post>,
  ): string =>
    `${formatBlock(after)}  (${after.slot === pre[name].slot ? "unchanged" : `was slot ${pre[name].slot}`})`;
  const start = formatFields({
    block: `${formatBlock(block)}, proposer ${block.proposerIndex}`,
    "pre-state": `slot ${pre.slot}, justified ${pre.justified.slot}, finalized ${pre.finalized.slot}`,
  });
  const end = formatFields({
    ...(post && {
      justified: change("justified", post),
      finalized: change("finalized", post),
      "state root": post.root,
    }),
    "block claims": block.stateRoot,
    result: error
      ? `rejected: ${error.code}: ${error.message}`
      : "valid, but its proof and its time were not checked",
    ...(error &&
      NOT_THE_PARENT.includes(error.code) && {
        hint: "--pre must be the state after the block's parent",
      }),
    ...(out !== undefined && {
      "post-state": post ? `written to ${out}` : "there is none to write",
    }),
  });
  const votes = attestations.map((vote) => formatVote(vote, describeOutcome(vote, votesNeeded)));
  return [start, ...votes, end].join("\n\n");
}

async function transition(flags: TransitionFlags): Promise<Report> {
  const { pre, out } = flags;
  if (pre === undefined && flags.datadir === undefined)
    throw new VerityError(
      "INVALID_ARGUMENT",
      "give --pre, or a --datadir that has the block's parent",
    );
  const block = await readBlockInput(flags.block, flags);
  const trace = traceTransition(
    await readStateInput(pre ?? identifyBlock(block).parentRoot, flags),
    block,
  );
  if (out !== undefined && trace.post) await writeOutput(out, trace.post.ssz);
  const post = trace.post && { ...trace.post, ssz: undefined };
  return {
    json: { ...trace, unchecked: ["proof", "time"], post, out: post && out },
    text: formatTrace(trace, out),
    out,
    isNegative: trace.error !== undefined,
  };
}

export function addTransition(program: Command): void {
  const command = defineCommand(program, {
    usage: "transition",
    summary:
      "run one block on a state, and say what each attestation did; exits 1 if it is invalid",
    example: "transition --pre state.ssz --block block.ssz --out post.ssz",
  });
  withOptionalDatabaseFlags(command)
    .option(
      "--pre <FILE|ID>",
      "the state to run it on, which may also be a URL (default: that of its parent in --datadir)",
    )
    .requiredOption(
      "--block <FILE|ID>",
      `a SignedBlock or a Block, or - for standard input; ID is ${ID_HELP}, or a rejected block's root`,
    )
    .option("--out <FILE>", "write the SSZ of the post-state, whatever root the block claims")
    .action(asAction(transition));
}
