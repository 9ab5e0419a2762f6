import type { Command } from "commander";
import type { Database } from "../../../index.js";
import { type DatabaseFlags, reading, withDatabaseFlags } from "../database.js";
import { defineCommand, reporting, wholeNumber } from "../define.js";
import { drawTree } from "../draw-tree.js";
import type { Report } from "../output.js";

interface TreeFlags extends DatabaseFlags {
  readonly from?: number;
}

async function tree(db: Database, from: number | undefined): Promise<Report> {
  const { head, justified, finalized, safeTarget } = db.status();
  const nodes = await db.getForkChoiceTree(from);
  const canonical = await db.getCanonicalBlocks(from ?? finalized.slot, head.slot);
  const pointers = Object.entries({ head, "safe target": safeTarget, justified, finalized });
  const drawn = new Set(nodes.map(({ root }) => root));
  const trunk = new Set(canonical.map(({ root }) => root));
  const lines = drawTree(nodes, trunk, (block) => {
    const names = pointers.filter(([, { root }]) => root === block.root).map(([name]) => name);
    const marks = names.length > 0 ? `  ← ${names.join(", ")}` : "";
    const origin = trunk.has(block.root) || drawn.has(block.parentRoot) ? "" : "  (forked earlier)";
    return `slot ${block.slot}  ${block.root.slice(0, 10)}  weight ${block.weight}${origin}${marks}`;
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
    .option("--from <SLOT>", "the lowest slot to draw (default: the finalized one)", wholeNumber)
    .action(reporting((flags: TreeFlags) => reading(flags, (db) => tree(db, flags.from))));
}
