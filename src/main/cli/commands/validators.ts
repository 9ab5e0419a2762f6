import type { Command } from "commander";
import type { ValidatorActivity, ValidatorReport, VoteCheckpoint } from "../../../index.js";
import {
  formatSlots,
  groupByNode,
  inReadingOrder,
  shortRoot,
} from "../../../shared/display/names.js";
import { readNodes, type ValidatorsFlags, withValidatorsFlag } from "../common-flags.js";
import { asAction, defineCommand, wholeNumber } from "../define-command.js";
import { formatTable, type Report } from "../format-report.js";
import { type DatabaseFlags, withDatabaseFlags, withReader } from "../open-database.js";

interface Flags extends DatabaseFlags, ValidatorsFlags {
  readonly window?: number;
  readonly at?: number;
}

const formatCheckpoint = (block: VoteCheckpoint | null): string =>
  block ? `${block.slot} ${shortRoot(block.root)}` : "-";

function rowOf(validator: ValidatorActivity): Record<string, string | number> {
  const { index, status, lastVoteSlot, head, target, onChain, proposed, missed, orphaned } =
    validator;
  return {
    validator: index,
    status,
    "last vote": lastVoteSlot ?? "none",
    head: formatCheckpoint(head),
    target: formatCheckpoint(target),
    "our chain": onChain === null ? "-" : onChain ? "yes" : "no",
    proposed,
    missed: orphaned > 0 ? `${missed} (${orphaned} orphaned)` : missed,
    "recent votes": validator.recentVotes,
  };
}

function formatDiagnosis({ verdict, finality, causes }: ValidatorReport): string {
  const lines = causes.map(({ evidence, advice }) => `- ${evidence}\n  ${advice}`);
  return inReadingOrder(verdict, finality, lines).join("\n");
}

function formatReport(report: ValidatorReport): string {
  const { validators, fromSlot, toSlot, notListened } = report;
  const hasNames = validators.some(({ node }) => node !== null);
  const rows = [...groupByNode(validators)].flatMap(([node, group]) =>
    group.map((validator) => ({ ...(hasNames && { node: node ?? "-" }), ...rowOf(validator) })),
  );
  const proposals =
    fromSlot > toSlot ? "" : `Proposals are counted from slot ${fromSlot} to ${toSlot}.\n`;
  const legend = `Recent votes end at slot ${toSlot}: + is on our chain, x on another branch, ? for a newer block, and . is none.`;
  const downtime =
    notListened.length === 0
      ? ""
      : `\nThis node did not listen in ${formatSlots(notListened)}, so votes may be missing there.`;
  return [formatDiagnosis(report), formatTable(rows), proposals + legend + downtime].join("\n\n");
}

async function validators(flags: Flags): Promise<Report> {
  const nodes = await readNodes(flags);
  const report = await withReader(flags, (db) =>
    db.getValidators({ nodes, windowSlots: flags.window, at: flags.at }),
  );
  return { json: report, text: formatReport(report) };
}

export function addValidators(program: Command): void {
  const command = defineCommand(program, {
    usage: "validators",
    summary:
      "say why finality stands where it does, and show each validator's latest vote and proposals",
    example: "validators --datadir ./data --validators validators.yaml",
  });
  withValidatorsFlag(withDatabaseFlags(command))
    .option(
      "--window <SLOTS>",
      "count proposals this far back (default: two turns of each validator, at least 64)",
      wholeNumber,
    )
    .option(
      "--at <SLOT>",
      "report as of this past slot, such as one that incidents names",
      wholeNumber,
    )
    .action(asAction(validators));
}
