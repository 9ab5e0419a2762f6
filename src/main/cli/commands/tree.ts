import type { Command } from "commander";
import type { Database } from "../../../index.js";
import { rootsOf } from "../../../shared/bytes.js";
import { shortRoot } from "../../../shared/display/names.js";
import { blockIdText, ID_HELP, resolveRangeEnd } from "../block-ids.js";
import { asAction, defineCommand } from "../define-command.js";
import { drawTree } from "../draw-tree.js";
import type { Report } from "../format-report.js";
import { type DatabaseFlags, withDatabaseFlags, withReader } from "../open-database.js";

interface TreeFlags extends DatabaseFlags {
  readonly from?: string;
}

async function tree(db: Database, fromId: string | undefined): Promise<Report> {
  const from = fromId === undefined ? undefined : (await resolveRangeEnd(db, fromId)).slot;
  const { head, justified, finalized, safeTarget } = db.status();
  const nodes = await db.getForkChoiceTree(from);
  const pointers = Object.entries({ head, "safe target": safeTarget, justified, finalized });
  const drawn = new Set(rootsOf(nodes));
  const trunk = new Set([head.root]);
  // Parents come before their children.
  for (const { root, parentRoot } of nodes.toReversed()) if (trunk.has(root)) trunk.add(parentRoot);
  const lines = drawTree(nodes, trunk, (block) => {
    const names = pointers.filter(([, { root }]) => root === block.root).map(([name]) => name);
    const marks = names.length > 0 ? `  ← ${names.join(", ")}` : "";
    const origin = trunk.has(block.root) || drawn.has(block.parentRoot) ? "" : "  (forked earlier)";
    return `slot ${block.slot}  ${shortRoot(block.root)}  weight ${block.weight}${origin}${marks}`;
  });
  return {
    json: { nodes, head, justified, finalized, safeTarget: safeTarget.root },
    text: lines.join("\n") || `No block is stored from slot ${from} up.`,
  };
}

export function addTree(program: Command): void {
  const command = defineCommand(program, {
    usage: "tree",
    summary: "draw the fork-choice tree with its weights and checkpoints",
    example: "tree --datadir ./data",
  });
  withDatabaseFlags(command)
    .option(
      "--from <ID>",
      `the lowest slot to draw (default: finalized); ID is ${ID_HELP}`,
      blockIdText,
    )
    .action(asAction((flags: TreeFlags) => withReader(flags, (db) => tree(db, flags.from))));
}
