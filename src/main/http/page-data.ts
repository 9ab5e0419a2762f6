import type { Database, ValidatorActivity, ValidatorReport } from "../../index.js";
import { rootsOf } from "../../shared/bytes.js";
import { groupByNode, listValidators } from "../../shared/display/names.js";
import type { GridRow, MissedSlots, Overview } from "../../shared/display/overview.js";
import { messageOf, present } from "../../shared/errors.js";
import { pagesOf } from "../../shared/lists.js";
import { proposerOf } from "../../shared/transition/apply-block.js";
import { listRejected } from "./diagnostic-routes.js";
import type { HttpOptions } from "./options.js";

// These keep the page small whatever the registry, the stall or the forks.
const TREE_SLOTS = 32;
const MAX_SIDE_BLOCKS = 96;
const MAX_GRID_ROWS = 64;

function rowOf(label: string, validators: readonly ValidatorActivity[]): GridRow {
  const votes = Array.from(validators[0]?.recentVotes ?? "", (): [number, number, number] => [
    0, 0, 0,
  ]);
  // Most validators of a row voted alike, so each pattern is read once.
  const patterns = new Map<string, number>();
  for (const { recentVotes } of validators)
    patterns.set(recentVotes, (patterns.get(recentVotes) ?? 0) + 1);
  for (const [pattern, count] of patterns) {
    votes.forEach((cell, at) => {
      const kind = "+x?".indexOf(pattern.charAt(at));
      if (kind >= 0) cell[kind as 0 | 1 | 2] += count;
    });
  }
  const having = (status: ValidatorActivity["status"]): number =>
    validators.filter((validator) => validator.status === status).length;
  return {
    label,
    size: validators.length,
    silent: having("silent"),
    otherBranch: having("other-branch"),
    votes,
  };
}

/** A row for each validator if they are few, else for each node, and else for each run of indices. */
function gridRowsOf({ validators }: ValidatorReport): GridRow[] {
  const nodes = [...groupByNode(validators)];
  if (validators.length <= MAX_GRID_ROWS)
    return nodes.flatMap(([, group]) => group.map((it) => rowOf(listValidators([it]), [it])));
  if (nodes.length > 1 && nodes.length <= MAX_GRID_ROWS)
    return nodes.map(([node, group]) => rowOf(node ?? "others", group));
  return [...pagesOf(validators, Math.ceil(validators.length / MAX_GRID_ROWS))].map((run) =>
    rowOf(`${run[0]?.index}-${run.at(-1)?.index}`, run),
  );
}

const proposerAt = ({ validators }: ValidatorReport, slot: number): ValidatorActivity =>
  present(validators[proposerOf(slot, validators.length)], "a proposer");

function missedSlotsOf(
  report: ValidatorReport,
  fromSlot: number,
  slots: readonly number[],
): MissedSlots[] {
  // A node that lacks blocks cannot tell which of the last slots were missed.
  const lacksBlocks = report.validators.some(({ status }) => status === "ahead");
  const end = lacksBlocks ? Math.max(...slots) : Math.min(report.toSlot + 1, report.currentSlot);
  const bounds = [...new Set([fromSlot - 1, ...slots, end])].sort((a, b) => a - b);
  return bounds.flatMap((after, at) => {
    const length = (bounds[at + 1] ?? 0) - after - 1;
    if (length <= 0) return [];
    const turns = Array.from({ length: Math.min(length, report.validators.length) }, (_, step) =>
      proposerAt(report, after + 1 + step),
    );
    const proposers = listValidators(turns.sort((a, b) => a.index - b.index));
    return { fromSlot: after + 1, toSlot: after + length, proposers };
  });
}

async function treeOf(
  db: Database,
  report: ValidatorReport,
): Promise<
  Pick<Overview, "head" | "safeTarget" | "justified" | "finalized" | "blocks" | "missed">
> {
  const view = db.openView();
  try {
    const { head, safeTarget, justified, finalized, checkpoint } = view.status();
    const fromSlot = Math.max(checkpoint.slot, head.slot - TREE_SLOTS + 1);
    const all = await view.getForkChoiceTree(fromSlot);
    const trunk = new Set(rootsOf(await view.getCanonicalBlocks(fromSlot, head.slot)));
    const side = new Set(all.filter(({ root }) => !trunk.has(root)).slice(-MAX_SIDE_BLOCKS));
    const blocks = all
      .filter((block) => trunk.has(block.root) || side.has(block))
      .map(({ slot, root, parentRoot, weight }) => {
        const proposer = listValidators([proposerAt(report, slot)]);
        return { slot, root, parentRoot, proposer, weight, canonical: trunk.has(root) };
      });
    const missed = missedSlotsOf(
      report,
      fromSlot,
      all.map(({ slot }) => slot),
    );
    return { head, safeTarget, justified, finalized, blocks: blocks.reverse(), missed };
  } finally {
    view.close();
  }
}

async function rejectedRowsOf(
  db: Database,
  { validators }: ValidatorReport,
): Promise<Overview["rejected"]> {
  try {
    return (await listRejected(db)).map(({ proposerIndex, ...block }) => {
      if (proposerIndex === null) return { ...block, proposer: null };
      const proposer = validators[proposerIndex] ?? { index: proposerIndex, node: null };
      return { ...block, proposer: listValidators([proposer]) };
    });
  } catch (error) {
    db.logger.debug(`the page lacks the rejected blocks: ${messageOf(error)}`);
    return null;
  }
}

export async function overviewOf(db: Database, { network, nodes }: HttpOptions): Promise<Overview> {
  db.checkHealth();
  // The page shows no count of proposals.
  const report = await db.getValidators({ nodes, windowSlots: 1 });
  const { diagnosis, stalled, currentSlot, toSlot } = report;
  return {
    diagnosis,
    stalled,
    currentSlot,
    validatorCount: db.validatorCount,
    syncStatus: network?.syncStatus() ?? null,
    ...(await treeOf(db, report)),
    grid: { toSlot, rows: gridRowsOf(report) },
    peers: network?.peers?.() ?? [],
    rejected: await rejectedRowsOf(db, report),
    // Errors hold stacks and file paths, so the page says only whether there is one.
    modules: db.modules.list().map(({ name, state, cursor, lagSlots, error }) => ({
      name,
      state,
      cursorSlot: cursor.slot,
      lagSlots,
      hasError: error !== undefined,
    })),
  };
}
