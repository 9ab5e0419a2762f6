import { pagesInTurns } from "../../../shared/async/event-loop.js";
import { type BlockRef, type Root, readRoot, rootsOf } from "../../../shared/bytes.js";
import { present } from "../../../shared/errors.js";
import { extendFrontier, type Frontier } from "../../../shared/merkle/incremental-root.js";
import { readHeader } from "../../../shared/ssz/block-bytes.js";
import { splitDiff } from "../../../shared/ssz/state-bytes.js";
import { type PostStateParts, packPostStates } from "../../../shared/tasks/check-roots.js";
import type { HistoryRuns } from "../chain/history/history-runs.js";
import type { LoadedChain } from "../chain/load-chain.js";
import { checkBodies, readBlockRows, readHeaderRow } from "../chain/reads/block-rows.js";
import { rebuildState } from "../chain/reads/rebuild-state.js";
import { hasSnapshot } from "../chain/state-snapshots.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import type { WorkerPool } from "../pool/worker-pool.js";
import { tables } from "../store/schema.js";
import { corruption, missingRow, type TableReader } from "../store/tables.js";
import type { ReportProgress } from "./progress.js";

/** A diff is small, but a long stall with a full registry can take it to some hundred kB. */
const BLOCKS_PER_PAGE = 128;

export interface VerifyContext {
  readonly reader: TableReader;
  readonly loaded: LoadedChain;
  readonly history: HistoryRuns;
  readonly pool: WorkerPool;
  readonly signal: AbortSignal | undefined;
  readonly advance: ReportProgress;
}

/** Gives each block's history frontier, parents first, and holds one for each open branch only. */
function walkFrontiers(
  nodes: readonly BlockNode[],
  first: Frontier,
): (node: BlockNode) => Frontier {
  /** By ordinal. The anchor's ordinal is 0, and it has no parent. */
  const lastChild = new Uint32Array(nodes.length + 1);
  for (const { parent, ordinal } of nodes) if (parent) lastChild[parent.ordinal] = ordinal;
  const open = new Map<BlockNode, Frontier>();
  return (node) => {
    const parent = present(node.parent, "the parent");
    const before = parent.parent ? present(open.get(parent), "the parent's frontier") : first;
    const frontier = extendFrontier(before, parent.slot, parent.root, node.slot);
    if (lastChild[parent.ordinal] === node.ordinal) open.delete(parent);
    if (lastChild[node.ordinal]) open.set(node, frontier);
    return frontier;
  };
}

/** The rows of `fork_choice_blocks` and `state_roots` must say what the block's header says. */
async function checkIndexes(
  reader: TableReader,
  blocks: readonly (BlockRef & { readonly header: Buffer })[],
): Promise<void> {
  const headers = blocks.map(({ header }) => readHeader(header));
  const parents = await reader.requireMany(tables.parents, blocks);
  const owners = await reader.requireMany(
    tables.stateRoots,
    headers.map(({ stateRoot }) => stateRoot),
  );
  blocks.forEach((block, at) => {
    const { slot, parentRoot, stateRoot } = present(headers[at], "a header");
    if (slot !== block.slot || parentRoot !== parents[at])
      throw corruption(tables.parents, block, `its header has slot ${slot}, parent ${parentRoot}`);
    if (owners[at] !== block.root)
      throw corruption(tables.stateRoots, stateRoot, `the block of this state is ${block.root}`);
  });
}

/** Loading the chain has checked its snapshot. */
async function checkAnchor({ reader, loaded, history }: VerifyContext): Promise<void> {
  const { slot, root } = loaded.forkChoice.tree.anchor;
  const header = await readHeaderRow(reader, root);
  const body = await reader.get(tables.bodies, root);
  if (body) checkBodies([{ slot, root, header, body }]);
  else if (history.hasBody(slot)) throw missingRow(tables.bodies, root);
  await checkIndexes(reader, [{ slot, root, header }]);
}

async function checkPage(
  { reader, pool }: VerifyContext,
  page: readonly BlockNode[],
  frontierAt: (node: BlockNode) => Frontier,
): Promise<void> {
  const roots: Root[] = rootsOf(page);
  const rows = await readBlockRows(reader, page);
  await checkIndexes(reader, rows);
  const diffs = await reader.requireMany(tables.diffs, roots);
  const states = page.map((node, at): PostStateParts => {
    const diff = present(diffs[at], "a diff");
    if (readRoot(splitDiff(diff).baseBlockRoot, 0) !== node.parent?.root)
      throw corruption(tables.diffs, node.root, "its base is not the block's parent");
    return { header: present(rows[at], "a block").header, frontier: frontierAt(node), diff };
  });
  const wrong = await pool.run("checkRoots", packPostStates(states), "background");
  if (wrong)
    throw corruption(tables.diffs, present(roots[wrong.index], "a root"), wrong.error.message);
  for (const node of page.filter(hasSnapshot))
    await rebuildState(reader, node, (task) => pool.run("hashState", task, "background"));
}

/** Every block has the rows it must have, and they hash to what its header says. */
export async function verifyBlocks(
  context: VerifyContext,
  backfilled: readonly BlockRef[],
): Promise<void> {
  const { reader, loaded, advance } = context;
  await checkAnchor(context);
  const nodes = loaded.forkChoice.tree.nodes().slice(1);
  const frontierAt = walkFrontiers(nodes, loaded.chainInfo.anchorHistory.frontier);
  for await (const page of pagesInTurns(nodes, BLOCKS_PER_PAGE)) {
    await checkPage(context, page, frontierAt);
    advance("blocks", page.length);
  }
  for await (const page of pagesInTurns(backfilled, BLOCKS_PER_PAGE)) {
    await readBlockRows(reader, page);
    advance("blocks", page.length);
  }
}
