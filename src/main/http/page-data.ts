import { basename, dirname } from "node:path";
import type { Database, TreeOutline, ValidatorActivity, ValidatorReport } from "../../index.js";
import {
  describeByNode,
  knownTimeOf,
  listValidators,
  printable,
} from "../../shared/display/names.js";
import type {
  CauseRow,
  MissedSlots,
  ModuleRow,
  Overview,
  RejectedRow,
} from "../../shared/display/overview.js";
import { messageOf, present } from "../../shared/errors.js";
import { proposerOf } from "../../shared/transition/apply-block.js";
import { listRejected } from "./diagnostic-routes.js";
import type { HttpOptions } from "./options.js";
import { gridRowsOf } from "./page-grid.js";

/** Of each kind. The command and the route list more. */
const MAX_INCIDENTS = 25;
const MAX_ERROR_LENGTH = 300;

const proposerAt = ({ validators }: ValidatorReport, slot: number): ValidatorActivity =>
  present(validators[proposerOf(slot, validators.length)], "a proposer");

function missedSlotsOf(report: ValidatorReport, outline: TreeOutline): MissedSlots[] {
  const { verdict, basis, toSlot, currentSlot, validators } = report;
  const { fromSlot, blocks } = outline;
  const slots = blocks.map(({ slot }) => slot).filter((slot) => slot >= fromSlot);
  // A node that may lack blocks cannot tell which of the last slots were missed.
  const isInSync = verdict !== "node-problem" && basis === "gossip";
  const knowsAll = isInSync && !validators.some(({ status }) => status === "ahead");
  const end = knowsAll ? Math.min(toSlot + 1, currentSlot) : Math.max(...slots);
  const bounds = [...new Set([fromSlot - 1, ...slots, end])].sort((a, b) => a - b);
  return bounds.flatMap((after, at) => {
    const length = (bounds[at + 1] ?? 0) - after - 1;
    if (length <= 0) return [];
    const turns = Array.from({ length: Math.min(length, validators.length) }, (_, step) =>
      proposerAt(report, after + 1 + step),
    );
    const proposers = listValidators(turns.sort((a, b) => a.index - b.index));
    return { fromSlot: after + 1, toSlot: after + length, proposers };
  });
}

function treeOf(report: ValidatorReport, outline: TreeOutline): Overview["tree"] {
  const { fromSlot, omittedSideBlocks } = outline;
  const blocks = outline.blocks.map((block) => ({
    ...block,
    proposer: listValidators([proposerAt(report, block.slot)]),
  }));
  return { fromSlot, blocks, missed: missedSlotsOf(report, outline), omittedSideBlocks };
}

function causeRowsOf({ causes, validators }: ValidatorReport): CauseRow[] {
  return causes.map(({ code, evidence, advice, validators: indexes }) => {
    const nodes = describeByNode(indexes.flatMap((index) => validators[index] ?? []));
    const isCutShort = nodes.length > 1 && evidence.includes("…");
    return { code, evidence, advice, nodes: isCutShort ? nodes : [] };
  });
}

async function rejectedRowsOf(
  db: Database,
  { validators }: ValidatorReport,
): Promise<RejectedRow[]> {
  return (await listRejected(db)).map(({ proposerIndex, time, ...block }) => {
    const named = (index: number): string =>
      listValidators([validators[index] ?? { index, node: null }]);
    return {
      ...block,
      time: knownTimeOf(time),
      proposer: proposerIndex === null ? null : named(proposerIndex),
    };
  });
}

async function incidentRowsOf(
  db: Database,
  { nodes }: HttpOptions,
): Promise<Overview["incidents"]> {
  const { incidents, omitted } = await db.getIncidents({ nodes, limit: MAX_INCIDENTS });
  const rows = incidents.map(({ kind, fromSlot, toSlot, at, summary }) => {
    const timeMs = db.genesisTime * 1000 + fromSlot * db.slotMs;
    return { kind, fromSlot, toSlot, at, summary, time: new Date(timeMs).toISOString() };
  });
  return { rows, omitted };
}

/** The folders of the node's files are not for its clients, and the stack is in its log. */
function firstLineOf(error: string): string {
  const [line = ""] = error.split("\n");
  const folders = /(?<![\w./\\])(?:file:\/\/)?(?:[A-Z]:)?[/\\](?:[^/\\:"'`]+[/\\])+/g;
  return printable(line.slice(0, 4 * MAX_ERROR_LENGTH).replace(folders, "…/"), MAX_ERROR_LENGTH);
}

function moduleRowsOf({ modules }: Database): ModuleRow[] {
  const failed = modules.listFailures().map(({ manifestPath, error }) => ({
    name: printable(
      `${basename(dirname(manifestPath))}/${basename(manifestPath)}`,
      MAX_ERROR_LENGTH,
    ),
    state: "could not load",
    cursorSlot: null,
    lagSlots: null,
    error: firstLineOf(error),
  }));
  const loaded = modules.list().map(({ name, state, cursor, lagSlots, error }) => ({
    name,
    state,
    cursorSlot: cursor.slot,
    lagSlots,
    error: error === undefined ? null : firstLineOf(error),
  }));
  return [...failed, ...loaded];
}

/** Everything on the page, now or as of the slot `at`. */
export async function overviewOf(
  db: Database,
  options: HttpOptions,
  at?: number,
): Promise<Overview> {
  const { network, nodes } = options;
  db.checkHealth();
  // The page shows no count of proposals.
  const [report, outline] = await Promise.all([
    db.getValidators({ nodes, at, windowSlots: 1 }),
    db.getTreeOutline({ at }),
  ]);
  const orNull = (error: unknown): null => {
    db.logger.debug(`the page lacks a part: ${messageOf(error)}`);
    return null;
  };
  const { verdict, finality, currentSlot, toSlot, notListened } = report;
  return {
    verdict,
    finality,
    causes: causeRowsOf(report),
    currentSlot,
    head: outline.head,
    safeTarget: outline.safeTarget,
    justified: outline.justified,
    finalized: outline.finalized,
    validatorCount: db.validatorCount,
    syncStatus: network?.syncStatus() ?? null,
    tree: treeOf(report, outline),
    grid: { toSlot, notListened, rows: gridRowsOf(report) },
    incidents: await incidentRowsOf(db, options).catch(orNull),
    peers: network?.peers?.() ?? [],
    rejected: await rejectedRowsOf(db, report).catch(orNull),
    modules: moduleRowsOf(db),
  };
}
