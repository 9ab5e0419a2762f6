import type { Command } from "commander";
import type { Database, Root, SlotRange, WeightedBlock } from "../../../index.js";
import { rootsOf } from "../../../shared/bytes.js";
import { formatRanges, shortRoot } from "../../../shared/display/names.js";
import { blockIdText, ID_HELP, resolveRangeEnd } from "../block-ids.js";
import { asAction, defineCommand } from "../define-command.js";
import { drawTree } from "../draw-tree.js";
import type { Report } from "../format-report.js";
import { type DatabaseFlags, withDatabaseFlags, withReader } from "../open-database.js";

interface TreeFlags extends DatabaseFlags {
  readonly from?: string;
}

/** The blocks of each run with states. A branch belongs to the run that it starts in. */
function splitByRun(
  nodes: readonly WeightedBlock[],
  runs: readonly SlotRange[],
): WeightedBlock[][] {
  const parts = runs.map((): WeightedBlock[] => []);
  const partOf = new Map<Root, WeightedBlock[] | undefined>();
  for (const node of nodes) {
    const part =
      partOf.get(node.parentRoot) ?? parts[runs.findLastIndex((run) => run.fromSlot <= node.slot)];
    part?.push(node);
    partOf.set(node.root, part);
  }
  return parts;
}

async function tree(db: Database, fromId: string | undefined): Promise<Report> {
  const from = fromId === undefined ? undefined : (await resolveRangeEnd(db, fromId)).slot;
  const { head, justified, finalized, safeTarget } = db.status();
  const nodes = await db.getForkChoiceTree(from);
  const pointers = Object.entries({ head, "safe target": safeTarget, justified, finalized });
  const drawn = new Set(rootsOf(nodes));
  const { states } = db.getHistory();
  const trunk = new Set([head.root]);
  for (const { fromSlot, toSlot } of states.slice(0, -1)) {
    const canonical = await db.getCanonicalBlocks(
      Math.max(fromSlot, from ?? finalized.slot),
      toSlot,
    );
    for (const { root } of canonical) trunk.add(root);
  }
  // Parents come before their children.
  for (const { root, parentRoot } of nodes.toReversed()) if (trunk.has(root)) trunk.add(parentRoot);
  const describe = (block: WeightedBlock): string => {
    const names = pointers.filter(([, { root }]) => root === block.root).map(([name]) => name);
    const marks = names.length > 0 ? `  ← ${names.join(", ")}` : "";
    const origin = trunk.has(block.root) || drawn.has(block.parentRoot) ? "" : "  (forked earlier)";
    return `slot ${block.slot}  ${shortRoot(block.root)}  weight ${block.weight}${origin}${marks}`;
  };
  const lines = splitByRun(nodes, states).flatMap((part, at) => {
    const [run, next] = states.slice(at);
    const gap = run && next && { fromSlot: run.toSlot + 1, toSlot: next.fromSlot - 1 };
    const gapLine = gap && part.length > 0 ? [`┆ no states for slots ${formatRanges([gap])}`] : [];
    return drawTree(part, trunk, describe).concat(gapLine);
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
