import { findInTurns } from "../../../shared/async/event-loop.js";
import { VerityError } from "../../../shared/errors.js";
import type { ChainInfo } from "../chain/chain-info.js";
import { loadChain } from "../chain/load-chain.js";
import type { CommitSnapshot } from "../chain/reads/commit-snapshot.js";
import type { SharedReadDeps } from "../chain/reads/shared-proofs.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import { type Table, tables } from "../store/schema.js";
import { corruption, missingRow } from "../store/tables.js";
import { type MaintenanceOptions, runTogether, trackProgress, workOf } from "./progress.js";
import { orphanRow, StoredBlocks, type VerifyContext } from "./stored-blocks.js";
import { verifyBodies, verifyHeaders, verifyStateRoots } from "./verify-blocks.js";
import { verifyProofs } from "./verify-proofs.js";
import { verifyDiffs, verifySnapshots } from "./verify-states.js";

/** What `verify` found to be in order. */
export interface VerifyResult {
  /** The blocks of every branch, backfilled ones and the anchor included. */
  readonly blocks: number;
  /** The rows of each table, by name. */
  readonly rows: Readonly<Record<string, number>>;
  /** Whether a verifier passed every proof. Without one, only their encoding is checked. */
  readonly proofsVerified: boolean;
  /** The names of the module stores that were checked. */
  readonly modules: readonly string[];
}

/** Watches and stops `verify`. */
export interface VerifyOptions extends MaintenanceOptions {
  /**
   * For a read-only database that has just been opened: does not read the block tree, the canonical
   * index and the votes again, which the open has checked. Default false.
   */
  readonly skipOpenChecks?: boolean | undefined;
}

export interface VerifyDeps extends SharedReadDeps {
  readonly chainInfo: ChainInfo;
  readonly readOnly: boolean;
  /** Reads every entry of each module store, and returns their names. */
  verifyModuleStores(signal: AbortSignal | undefined): Promise<string[]>;
}

/** The rows of each table. A table added to the schema must be added here. */
type RowCounts = Record<keyof typeof tables, number>;

/** The tables that an open loads must pass its checks again, and give the trees that are in memory. */
async function verifyLoadedTables(
  { commit, blocks }: VerifyContext,
  chainInfo: ChainInfo,
): Promise<void> {
  const { forkChoice, history } = await loadChain(commit.reader, chainInfo);
  const trees = [...history.olderTrees.map(({ tree }) => tree), forkChoice.tree];
  const loaded = ({ root }: BlockNode): BlockNode | undefined =>
    trees.findLast((tree) => tree.has(root))?.get(root);
  const differs = (node: BlockNode, other: BlockNode | undefined): boolean =>
    node.slot !== other?.slot || node.parent?.root !== other.parent?.root;
  const changed = await findInTurns(blocks.nodes, (node) => differs(node, loaded(node)));
  if (changed && !loaded(changed)) throw missingRow(tables.parents, changed);
  if (changed) throw corruption(tables.parents, changed, "the block has another slot or parent");
  if (trees.reduce((count, { size }) => count + size, 0) === blocks.nodes.length) return;
  for (const tree of trees) {
    const extra = await findInTurns(tree.nodes(), ({ root }) => !commit.nodeWithState(root));
    if (extra) throw orphanRow(tables.parents, extra);
  }
}

async function verifyRows(
  context: VerifyContext,
  chainInfo: ChainInfo,
  skipOpenChecks: boolean,
): Promise<Omit<RowCounts, "proofs">> {
  const { commit, blocks } = context;
  const countAll = async <Key, Value>(table: Table<Key, Value>): Promise<number> =>
    (await commit.reader.all(table)).length;
  if (!skipOpenChecks) await verifyLoadedTables(context, chainInfo);
  for (const { name } of [tables.parents, tables.canonical]) context.advance(name, blocks.count);
  const headers = await verifyHeaders(context);
  const bodies = await verifyBodies(context, headers);
  await verifyStateRoots(context, headers);
  return {
    headers: blocks.count,
    bodies,
    diffs: await verifyDiffs(context, headers),
    snapshots: await verifySnapshots(context),
    stateRoots: blocks.nodes.length,
    canonical: blocks.trees.reduce(
      (count, { tip }) => count + tip.depth + 1,
      blocks.backfilled.length,
    ),
    parents: blocks.nodes.length,
    knownVotes: await countAll(tables.knownVotes),
    pendingVotes: await countAll(tables.pendingVotes),
    metadata: await countAll(tables.metadata),
    // Watermarks move between datadirs with their keys, so any row that decodes is valid.
    watermarks: await countAll(tables.watermarks),
  };
}

/** Checks every invariant of the schema as of one commit. */
export async function verify(
  deps: VerifyDeps,
  commit: CommitSnapshot,
  options: VerifyOptions,
): Promise<VerifyResult> {
  const { chainInfo, readOnly, pool, buffers, verifyModuleStores } = deps;
  const { signal, skipOpenChecks = false } = options;
  if (skipOpenChecks && !readOnly)
    throw new VerityError(
      "INVALID_ARGUMENT",
      "skipOpenChecks needs a read-only database, as a writer changes those rows",
    );
  const blocks = await StoredBlocks.of(commit);
  const context = { commit, blocks, pool, buffers, signal };
  const [rows, proofs] = await runTogether(
    trackProgress(workOf(commit), options),
    (advance) => verifyRows({ ...context, advance }, chainInfo, skipOpenChecks),
    (advance) => verifyProofs({ ...context, advance }),
  );
  const counts = Object.entries({ ...rows, proofs } satisfies RowCounts);
  return {
    blocks: blocks.count,
    rows: Object.fromEntries(
      counts.map(([table, count]) => [tables[table as keyof RowCounts].name, count]),
    ),
    proofsVerified: pool.verifies,
    modules: await verifyModuleStores(signal),
  };
}
