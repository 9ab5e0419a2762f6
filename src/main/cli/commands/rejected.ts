import type { Command } from "commander";
import type { RejectedBlock } from "../../../index.js";
import { knownTimeOf } from "../../../shared/display/names.js";
import { asAction, defineCommand } from "../define-command.js";
import { formatFields, type Report } from "../format-report.js";
import { type DatabaseFlags, withDatabaseFlags, withReader } from "../open-database.js";

function formatRejected(block: RejectedBlock): string {
  const { time, slot, root, proposerIndex, peer, client, code, message, file } = block;
  return formatFields({
    block: root
      ? `slot ${slot ?? "over 2^53"}  ${root}, proposer ${proposerIndex ?? "over 2^53"}`
      : "unknown",
    reason: `${code}: ${message}`,
    from: `${peer ?? "an unknown peer"} (client ${client ?? "unknown"})`,
    time: knownTimeOf(time) ?? "unknown",
    file: file ?? "none",
  });
}

async function rejected(flags: DatabaseFlags): Promise<Report> {
  const blocks = await withReader(flags, (db) => db.listRejectedBlocks());
  return {
    json: { blocks },
    text: blocks.map(formatRejected).join("\n\n") || "No rejected block is saved.",
  };
}

export function addRejected(program: Command): void {
  const command = defineCommand(program, {
    usage: "rejected",
    summary: "list the invalid blocks that peers sent, newest first, with their reasons and files",
    example: "rejected --datadir ./data",
  });
  withDatabaseFlags(command).action(asAction(rejected));
}
